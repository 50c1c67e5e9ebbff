"""Answers that take no timing from the data. Whatever they score is no evidence of it."""

import numpy as np

from strode.paper.experiments.outcomes import Answer
from strode.paper.experiments.plans import CONTROLS
from strode.paper.sequences import Array


def control_answer(name: str, training: Array, test: Array) -> Answer:
    """The two counts repeat the last observation. The constant predicts the mean of the training set."""
    count = np.tile(np.arange(float(test.shape[1])), (len(test), 1))
    mean = np.broadcast_to(training.mean((0, 1)).astype(np.float32), test.shape)
    answers = (Answer(count, test, test), Answer(count + 1, test, test), Answer(np.ones_like(count), mean, mean))
    return answers[CONTROLS.index(name)]
