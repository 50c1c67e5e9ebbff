"""What the recogniser is trained to do: give the transcript, and predict a teacher that has heard the future."""

from itertools import chain

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, ctc_loss, layer_norm

from strode.speech.augmentation import masked
from strode.speech.batches import Batch
from strode.speech.features import BANDS
from strode.speech.layers import Memory, padded
from strode.speech.network import Network
from strode.speech.postdiction import Future
from strode.speech.settings import FRAMES_PER_STEP, STEP, TEACHER_STEPS

KL_WEIGHT = 0.01
PREDICTED_STEPS = (2, 4, 6)
"""How far ahead the ODE is compared with the teacher."""
TEMPERATURE = 2.0
SHIFT = 1
"""A student gives a word this many steps after its teacher's spike. That is the delay of a network trained alone."""
SMOOTHED_STEPS = 3


def transcript_loss(log_probabilities: Tensor, batch: Batch) -> Tensor:
    labels = torch.tensor([*chain(*batch.labels)], dtype=torch.long, device=log_probabilities.device)
    counts = torch.tensor([len(transcript) for transcript in batch.labels])
    by_step = log_probabilities.transpose(0, 1)
    # A faster tempo can leave too few steps for a transcript that only just fitted.
    return ctc_loss(by_step, labels, batch.output_steps, counts, reduction="sum", zero_infinity=True)


def training_loss(network: Network, batch: Batch) -> Tensor:
    """For a network with no teacher."""
    return _masked_pass(network, batch)[0] / len(batch.labels)


def _masked_pass(network: Network, batch: Batch) -> tuple[Tensor, Future | None, Tensor]:
    """The summed loss that every network has, its generated future, and its log probabilities."""
    memory: Memory = {}
    encoding = network.encode(masked(batch.frames), batch.history, memory)
    log_probabilities = network.decode(encoding, memory)
    loss = transcript_loss(log_probabilities, batch) + KL_WEIGHT * encoding.graph_kl.sum()
    return loss, encoding.future, log_probabilities


class Student(nn.Module):
    """A network, with the map from its ODE to a teacher's hidden states. Only training needs the map."""

    def __init__(self, network: Network, teacher_width: int) -> None:
        super().__init__()
        self.network = network
        self.to_teacher = nn.Linear(BANDS, teacher_width).to(network.centre)

    def loss(self, teacher: Network, batch: Batch) -> Tensor:
        loss, future, log_probabilities = _masked_pass(self.network, batch)
        assert future is not None
        # The teacher hears the batch with no masks.
        memory: Memory = {}
        with torch.no_grad():
            encoding = teacher.encode(padded(batch.frames, FRAMES_PER_STEP * TEACHER_STEPS), batch.history, memory)
            taught = teacher.decode(encoding, memory)
        each = KL_WEIGHT * self.network.postdiction.kl(future)
        each = each + (self.state_loss(future, encoding.states) + output_loss(log_probabilities, taught))
        within = (torch.arange(future.ranges.shape[1]) < batch.output_steps[:, None]).to(loss)
        return (loss + (within * each).sum()) / len(batch.labels)

    def state_loss(self, future: Future, states: Tensor) -> Tensor:
        """The ODE read k steps ahead predicts the state that the teacher has once it has heard k more steps.

        The ranges count alike. Weighted by the posterior, the error would pull each range to 0.
        """
        steps = states.shape[1]
        ahead = torch.tensor(PREDICTED_STEPS, device=states.device)
        places = (torch.arange(steps, device=states.device)[:, None] + ahead - TEACHER_STEPS).clamp(0, steps - 1)
        errors: Tensor = self.to_teacher(future.read(STEP * ahead)) - layer_norm(states, states.shape[-1:])[:, places]
        return errors.square().mean((-2, -1))


def output_loss(log_probabilities: Tensor, taught: Tensor) -> Tensor:
    """KL(teacher || student) at each step. CTC's spikes move between models, so both are first smoothed over time."""
    shifted = taught[:, (torch.arange(taught.shape[1], device=taught.device) - SHIFT).clamp(min=0)]
    teacher = _smoothed(shifted)
    student = _smoothed(log_probabilities)
    return (teacher * (teacher.log() - student.log())).sum(-1)


def _smoothed(log_probabilities: Tensor) -> Tensor:
    softened = (log_probabilities / TEMPERATURE).softmax(-1)
    return avg_pool1d(softened.mT, SMOOTHED_STEPS, 1, SMOOTHED_STEPS // 2, count_include_pad=False).mT + 1e-7
