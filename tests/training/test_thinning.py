import numpy as np
import pytest
import torch
from recordings import signal_of

from strode.training.holdout import held_out_rows
from strode.training.thinning import hide_rows


def test_the_hidden_row_test_asks_only_about_held_out_rows_and_knows_its_answers():
    torch.manual_seed(0)
    signal = signal_of(np.arange(3000.0)[:, None], [1000, 1999, 1])
    held = held_out_rows(signal)
    test = hide_rows(signal, held, gaps=4000)
    rows = test.signal.values[:, 0].astype(int)
    assert held[rows[test.asked]].all()
    np.testing.assert_array_equal(rows[test.asked] - rows[test.asked - 1], test.spans)
    np.testing.assert_array_equal(signal.sequence[rows[test.asked]], signal.sequence[rows[test.asked - 1]])
    assert (test.spans > 1).float().mean().item() == pytest.approx(0.1, abs=0.02)
