import pickle
from dataclasses import replace

import numpy as np
import pytest
from recordings import lossy, signal_of

from strode import Retimer
from strode.content import model
from strode.content.calibration import Calibration
from strode.support.progress import silent


@pytest.mark.parametrize("law", ["drops", "poisson"])
def test_the_seams_between_chunks_change_nothing(law, data_folder, monkeypatch):
    fitted = Retimer.load(data_folder / f"format1-{law}.safetensors")._model
    fitted = replace(fitted, calibration=Calibration(dict.fromkeys(fitted.sources, 0.5)))
    signal = signal_of(lossy(1900)[0], [50, 1700, 150])
    whole = fitted.evidence(signal, silent)
    monkeypatch.setattr(model, "CHUNK_ROWS", 777)
    np.testing.assert_allclose(
        fitted.evidence(signal, silent)[signal.before > 0], whole[signal.before > 0], atol=2e-3, rtol=0
    )


def test_a_fitted_retimer_and_its_timing_can_go_to_another_process(drops_model):
    rows = lossy(50)[0]
    retimer, timing = pickle.loads(pickle.dumps((drops_model, drops_model.infer(rows, rate=5))))
    assert retimer.infer(rows, rate=5).to_frame().equals(timing.to_frame())
