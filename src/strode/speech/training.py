"""Training a recogniser, after its teacher if it needs one, through the common training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import TypeVar

import torch
from torch import Tensor, nn

from strode.speech.batches import Batch, batch_count, make_batch, shuffled
from strode.speech.examples import Split
from strode.speech.losses import Student, feature_loss, training_loss
from strode.speech.network import Network, matched_shape
from strode.speech.settings import Design, Size
from strode.speech.validation import validation_loss
from strode.support.progress import Progress, silent
from strode.training.checkpoint import Checkpoint
from strode.training.distributed import shared_loss
from strode.training.loop import Recipe, train
from strode.training.setting import seeded

USUAL_UPDATES, FEWEST_EPOCHS = 1_500, 10
EARLIER_UPDATES = 3_000
"""The default of commit 003dd48, which its checkpoints name."""
UPDATES_PER_CHECK = 200
WEIGHT_DECAY = 0.05

Learner = TypeVar("Learner", bound=nn.Module)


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
        if design.generates and not self._resumes_earlier_job:
            return self.distil(design, self.fit_alone(design.teacher, "Training the teacher"))
        return self.fit_alone(design)

    def fit_alone(self, design: Design, stage: str = "Training") -> Network:
        with seeded(self.seed):
            network = self._untrained(design)
            self._train(network, partial(training_loss, auxiliary=feature_loss), lambda own: own, stage)
        return network

    def distil(self, design: Design, teacher: Network) -> Network:
        with seeded(self.seed):
            student = Student(self._untrained(design), teacher.shape.width)
            self._train(student, lambda own, batch: own.loss(teacher, batch), lambda own: own.network, "Training")
        return student.network

    @property
    def _resumes_earlier_job(self) -> bool:
        """Such a job goes on as it began: with AdamW and no teacher, keeping the check with the least loss."""
        return False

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

    def _train(
        self,
        learner: Learner,
        loss: Callable[[Learner, Batch], Tensor],
        network_of: Callable[[Learner], Network],
        stage: str,
    ) -> None:
        def batch_loss(learner: Learner) -> Tensor:
            batch_of = partial(make_batch, network_of(learner), self.training)
            return shared_loss(torch.tensor(next(batches)), lambda own: loss(learner, batch_of(own.tolist())))

        batches, per_epoch = shuffled(self.training), batch_count(self.training)
        # Checks fall between epochs, where a resumed training starts. None stops it: CTC begins on a long plateau.
        check_every = per_epoch * math.ceil(UPDATES_PER_CHECK / per_epoch)
        recipe = Recipe(weight_decay=WEIGHT_DECAY, check_every=check_every, patience=math.inf)
        if not self._resumes_earlier_job:
            # The held-out loss rises with a network's confidence, long before its errors stop falling.
            recipe = replace(recipe, rotated=self.size.rotated, keeps_last=True)
        train(
            learner,
            batch_loss,
            lambda own: validation_loss(network_of(own), self.validation),
            steps=self.epochs * per_epoch,
            learning_rate=self.size.learning_rate,
            report=partial(self.progress, stage),
            recipe=recipe,
            checkpoint=self.checkpoint,
            shared=True,
        )
