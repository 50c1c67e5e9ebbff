"""Scoring one model on one test set, and keeping what the table and the figures need."""

from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile

import numpy as np

from strode.data import Floats
from strode.errors import StrodeError
from strode.io.atomic import whole_file
from strode.paper.sequences import Array
from strode.report.metrics import cosine_similarity, skill
from strode.simulate.splits import Split

SCORES = ("cs", "skill", "mse", "forecast_mse")
SHOWN_SEQUENCES = 3


class Answer(NamedTuple):
    """What a model says about the test set. The fields are those of an `Inference`."""

    times: Floats
    predictions: Array
    forecasts: Array


class Outcome(NamedTuple):
    """The scores, all times, and the first few sequences with their predictions."""

    scores: Floats
    true_times: Floats
    times: Floats
    observations: Array
    predictions: Array
    forecasts: Array

    @classmethod
    def of(cls, answer: Answer, test: Split) -> "Outcome":
        """Pixels count from 0 to 1. A clock that stands still has the skill of even spacing."""
        unit = np.float32(255 if test.sequences.dtype == np.uint8 else 1)
        seen, predictions, forecasts = (part / unit for part in (test.sequences, *answer[1:]))
        gaps = np.diff(answer.times).ravel()
        scores = [
            cosine_similarity(answer.times, test.times),
            skill(gaps, np.diff(test.times).ravel()) if np.ptp(gaps) > 0 else 0.0,
            np.mean((predictions - np.concatenate([seen[:, 1:], seen[:, -1:]], 1)) ** 2, dtype=float),
            np.mean((forecasts[:, :-1] - seen[:, 1:]) ** 2, dtype=float),
        ]
        shown = (part[:SHOWN_SEQUENCES] for part in (seen, predictions, forecasts))
        return cls(np.array(scores), test.times, answer.times, *shown)

    def save(self, path: Path) -> None:
        with whole_file(path) as draft:
            np.savez_compressed(draft, **self._asdict())

    @classmethod
    def load(cls, path: Path) -> "Outcome":
        try:
            with path.open("rb") as file, np.load(file) as stored:
                return cls(*(stored[name] for name in cls._fields))
        except (OSError, ValueError, KeyError, EOFError, BadZipFile) as error:
            raise StrodeError(f"{path} is damaged; remove it, and that run will be made again") from error
