"""What the recogniser is trained to do: give the transcript, and predict a teacher that has heard the future."""

from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn.functional import ctc_loss, layer_norm

from strode.speech.augmentation import masked
from strode.speech.batches import Batch
from strode.speech.features import BANDS
from strode.speech.layers import Memory, padded
from strode.speech.network import Network, step_means
from strode.speech.postdiction import STEPS_AHEAD, Future
from strode.speech.settings import FRAMES_PER_STEP, STEP, TEACHER_STEPS

KL_WEIGHT = 0.01
FEATURE_WEIGHT = 0.1
STATE_WEIGHT = 1.0
PREDICTED_STEPS = (2, 4, 6)
"""How far ahead the ODE is compared with the teacher."""

FutureLoss = Callable[[Future, Batch], Tensor]


def transcript_loss(log_probabilities: Tensor, batch: Batch) -> Tensor:
    labels = torch.tensor([label for own in batch.labels for label in own], dtype=torch.long)
    counts = torch.tensor([len(own) for own in batch.labels])
    # A faster tempo can leave too few steps for a transcript that only just fitted.
    return ctc_loss(
        log_probabilities.transpose(0, 1),
        labels.to(log_probabilities.device),
        batch.output_steps,
        counts,
        reduction="sum",
        zero_infinity=True,
    )


def training_loss(network: Network, batch: Batch, future_loss: FutureLoss) -> Tensor:
    """`future_loss` gives (batch, step). It treats ranges alike: weighted by the posterior, it would pull them to 0."""
    memory: Memory = {}
    encoding = network.encode(masked(batch.frames), batch.history, memory)
    loss = transcript_loss(network.decode(encoding, memory), batch) + KL_WEIGHT * encoding.graph_kl.sum()
    if (future := encoding.future) is not None:
        within = (torch.arange(future.ranges.shape[1]) < batch.output_steps[:, None]).to(loss)
        loss = loss + (within * (KL_WEIGHT * network.postdiction.kl(future) + future_loss(future, batch))).sum()
    return loss / len(batch.labels)


class Student(nn.Module):
    """A network, with the map from its ODE to a teacher's hidden states. Only training needs the map."""

    def __init__(self, network: Network, teacher_width: int) -> None:
        super().__init__()
        self.network, self.to_teacher = network, nn.Linear(BANDS, teacher_width).to(network.centre)

    def loss(self, teacher: Network, batch: Batch) -> Tensor:
        return training_loss(self.network, batch, partial(self.state_loss, teacher))

    def state_loss(self, teacher: Network, future: Future, batch: Batch) -> Tensor:
        """The ODE read k steps ahead predicts the state that the teacher has when it has heard k more steps.

        States from halfway up change smoothly. The outputs are spikes, which two models put at different steps.
        """
        with torch.no_grad():
            states = teacher.encode(padded(batch.frames, FRAMES_PER_STEP * TEACHER_STEPS), batch.history, {}).states
        steps, ahead = states.shape[1], torch.tensor(PREDICTED_STEPS, device=states.device)
        places = (torch.arange(steps, device=states.device)[:, None] + ahead - TEACHER_STEPS).clamp(0, steps - 1)
        errors: Tensor = self.to_teacher(future.read(STEP * ahead)) - layer_norm(states, states.shape[-1:])[:, places]
        return STATE_WEIGHT * errors.square().mean((-2, -1))


def feature_loss(future: Future, batch: Batch) -> Tensor:
    """The ODE predicts the real features, up to the utterance's end. Checkpoints of commit 003dd48 go on with this."""
    steps, real = future.ranges.shape[1], step_means(batch.frames)
    ahead = torch.arange(1, STEPS_AHEAD + 1, device=real.device)
    places = torch.arange(real.shape[1] - steps, real.shape[1], device=real.device)[:, None] + ahead
    errors = (future.read(STEP * ahead) - real[:, places.clamp(max=real.shape[1] - 1)]).square().mean(-1)
    return FEATURE_WEIGHT * (errors * (places < batch.heard_steps.to(places)[:, None, None])).mean(-1)
