import numpy as np
import pytest
from recordings import tones, without

from strode.content.screen import MOST_OPEN_SHARE, Screen, continuity

LOST = np.array([40, 5_000, 12_345, 19_990])
TICKS = without(20_004, LOST)
AFTER = LOST - np.arange(len(LOST))


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1e6, 1e9)])
def test_the_screen_leaves_every_loss_open_and_little_else(scale, offset):
    values = offset + scale * tones(TICKS)
    is_open, power = Screen.fit(values).open_gaps(values)
    assert is_open[AFTER].all() and power > 0.8
    assert np.abs(np.flatnonzero(is_open)[:, None] - AFTER).min(1).max() <= 12


@pytest.mark.parametrize("row", [1, 4, 10, 11, 2998, 2999])
def test_a_loss_at_either_end_opens_a_gap_beside_it(row):
    values = tones(without(3001, row))
    assert Screen.fit(values).open_gaps(values)[0][row - 1 : row + 2].any()


def test_flat_channels_and_empty_cells_hide_no_loss():
    values = np.c_[tones(TICKS), np.ones(len(TICKS))]
    values[::97, 0] = np.nan
    is_open, _ = Screen.fit(values).open_gaps(values)
    assert is_open[AFTER].all() and is_open.mean() < 0.01


def test_in_white_noise_the_screen_claims_no_power():
    values = np.random.default_rng(0).standard_normal((20_000, 3))
    is_open, power = Screen.fit(values).open_gaps(values)
    assert power < 0.05 and is_open.mean() <= 2 * MOST_OPEN_SHARE


def test_the_stated_power_is_the_share_of_losses_left_open():
    lost = np.arange(100, 40_000, 200)
    values = tones(without(40_000, lost), noise=0.03)
    is_open, power = Screen.fit(values).open_gaps(values)
    assert is_open[lost - np.arange(len(lost))].mean() == pytest.approx(power, abs=0.1)


def asked(values):
    """Of the gaps before rows 1,000 and 2,000: one tick, or 300?"""
    return continuity(values, np.arange(len(values)), np.array([1000, 2000]), np.array([1, 1]), np.array([300, 300]))


def test_an_outage_breaks_the_signal_and_a_step_of_the_clock_does_not():
    answer = asked(tones(without(3300, range(2000, 2300))))
    assert answer.runs_on.tolist() == [True, False] and answer.breaks.tolist() == [False, True]


@pytest.mark.parametrize(
    "values", [np.ones((3000, 2)), np.zeros((3000, 0)), np.random.default_rng(0).random((3000, 3))]
)
def test_a_signal_without_motion_says_neither(values):
    assert not np.any(asked(values))
