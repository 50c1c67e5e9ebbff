"""Training a recogniser, after its teacher if it needs one, through the common training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor

from strode.speech.batches import Batch, batch_count, make_batch, shuffled
from strode.speech.examples import Split
from strode.speech.losses import Student, training_loss
from strode.speech.network import Network, matched_shape
from strode.speech.settings import Design, Size
from strode.speech.validation import validation_loss
from strode.support.progress import Progress, silent
from strode.training.checkpoint import Checkpoint
from strode.training.distributed import shared_loss
from strode.training.loop import Recipe, train
from strode.training.setting import seeded

USUAL_UPDATES, FEWEST_EPOCHS = 1_500, 10
UPDATES_PER_CHECK = 200

Learner = TypeVar("Learner", Network, Student)


def usual_epochs(training: Split, updates: int = USUAL_UPDATES) -> int:
    return max(FEWEST_EPOCHS, round(updates / batch_count(training)))


@dataclass(frozen=True)
class Trainer:
    training: Split
    validation: Split
    units: int
    size: Size
    epochs: int
    seed: int = 0
    device: str | torch.device = "cpu"
    progress: Progress = silent
    checkpoint: Checkpoint | None = None

    def fit(self, design: Design) -> Network:
        if design.generates:
            return self.distil(design, self.fit_alone(design.teacher, "Training the teacher"))
        return self.fit_alone(design)

    def fit_alone(self, design: Design, stage: str = "Training") -> Network:
        with seeded(self.seed):
            network = self._untrained(design)
            self._train(network, training_loss, stage)
        return network

    def distil(self, design: Design, teacher: Network) -> Network:
        with seeded(self.seed):
            student = Student(self._untrained(design), teacher.shape.width)
            self._train(student, lambda learner, batch: learner.loss(teacher, batch), "Training")
        return student.network

    def _untrained(self, design: Design) -> Network:
        """It is normalised by one spread for all bands, since a warp moves sound between them."""
        network = Network(design, matched_shape(design, self.size, self.units)).to(self.device)
        utterances = [example.frames for example in self.training.examples]
        count = sum(map(len, utterances))
        centre = torch.stack([frames.double().sum(0) for frames in utterances]).sum(0) / count
        squares = torch.stack([(frames - centre).square().mean(1).sum() for frames in utterances])
        network.centre.copy_(centre)
        network.spread.copy_((squares.sum() / count).sqrt().clamp(min=1.0))
        return network

    def _train(self, learner: Learner, loss: Callable[[Learner, Batch], Tensor], stage: str) -> None:
        batches = shuffled(self.training)

        def batch_loss(learner: Learner) -> Tensor:
            batch_of = partial(make_batch, _network_of(learner), self.training)
            return shared_loss(torch.tensor(next(batches)), lambda share: loss(learner, batch_of(share.tolist())))

        per_epoch = batch_count(self.training)
        # Checks fall between epochs, where a resumed training starts. None stops it: CTC begins on a long plateau.
        check_every = per_epoch * math.ceil(UPDATES_PER_CHECK / per_epoch)
        # The held-out loss rises with a network's confidence, long before its errors stop falling, so the last is kept.
        recipe = Recipe(check_every=check_every, patience=math.inf, rotated=self.size.rotated, keeps_last=True)
        train(
            learner,
            batch_loss,
            lambda learner: validation_loss(_network_of(learner), self.validation),
            steps=self.epochs * per_epoch,
            learning_rate=self.size.learning_rate,
            report=partial(self.progress, stage),
            recipe=recipe,
            checkpoint=self.checkpoint,
            shared=True,
        )


def _network_of(learner: Network | Student) -> Network:
    return learner.network if isinstance(learner, Student) else learner
