"""What one utterance's outputs would be, were the ODE read at other future times."""

import numbers
from dataclasses import dataclass

import torch
from torch import Tensor

from strode.errors import StrodeError
from strode.speech.corpora.corpus import Corpus, Unusable
from strode.speech.examples import utterance_frames
from strode.speech.layers import Memory, padded
from strode.speech.network import Encoding, Network
from strode.speech.postdiction import EDGES, REACH, quantile
from strode.speech.relations import History
from strode.speech.settings import FRAMES_PER_STEP, STEP
from strode.speech.stream import Steps
from strode.speech.transcription import Pasts
from strode.speech.units import Decoder, Units

READINGS = 65


@dataclass(frozen=True)
class Readout:
    name: str
    frames: Tensor
    words: list[tuple[int, str]]
    """Each with the step that gave it."""
    ranges: Tensor
    """(step,), in seconds"""
    bounds: Tensor
    """(2, step): the middle 80% of each posterior."""
    step: int
    times: Tensor
    softmax: Tensor
    """(time, unit), at `step`"""
    density: Tensor | None
    """That step's posterior (cell,), per second."""
    spellings: list[str]


@torch.no_grad()
def read_out(network: Network, units: Units, corpus: Corpus, name: str | None, at: float | None) -> Readout:
    """Of the first utterance, and at the step whose softmax moves most, unless told others."""
    index = _find(corpus, name)
    name = corpus.utterances[index].name
    past = Pasts(network, corpus.utterances).before(index)
    try:
        frames = utterance_frames(corpus.utterances[index], corpus.omissions.cut_short)
    except Unusable as fault:
        raise StrodeError(f"cannot draw {name}: {fault}") from fault
    steps = len(frames) // FRAMES_PER_STEP
    ahead = network.design.steps_ahead
    whole = padded(network.normalised(frames), FRAMES_PER_STEP * ahead)[None, : FRAMES_PER_STEP * (steps + ahead)]
    encoding = network.encode(whole, network.normalised_history(History.of([past])), Memory())
    if (future := encoding.future) is None:
        raise StrodeError(f"this model is {network.design.model}, and only strode and ode-rnn generate the future")
    if at is not None and not (isinstance(at, numbers.Real) and 0 <= at <= steps * STEP):
        raise StrodeError(f"--at must be from 0 to {steps * STEP:.2f}, the seconds in {name}; got {at!r}")
    times = torch.linspace(0, REACH, READINGS).to(whole)
    softmax = softmax_by_range(network, encoding, times)
    step = int((softmax.amax(1) - softmax.amin(1)).amax(1).argmax()) if at is None else min(int(at / STEP), steps - 1)

    bounds = future.ranges.expand(2, -1)
    density = None
    if future.log_posterior is not None:
        masses = future.log_posterior[0].exp()
        bounds = quantile(masses, torch.tensor([[0.1], [0.9]]).to(masses))
        density = masses[step].cpu() / EDGES.diff()
    decoder = Decoder(units)
    likeliest = Steps(network, past).hear(frames, last=True).argmax(-1).tolist()
    words = [(place, word) for place, word in enumerate([*map(decoder.step, likeliest), decoder.flush()]) if word]
    ranges, bounds, times, softmax = (part.cpu() for part in (future.ranges[0], bounds, times, softmax[step]))
    return Readout(name, frames, words, ranges, bounds, step, times, softmax, density, units.spellings)


def softmax_by_range(network: Network, encoding: Encoding, times: Tensor) -> Tensor:
    """(step, time, unit). One step is changed at a time: those before it keep their own ranges."""
    assert encoding.future is not None
    ranges = torch.cat([encoding.future.ranges[..., None], times.expand(*encoding.future.ranges.shape, -1)], -1)
    memory = Memory()
    rows = []
    for states, generated in zip(encoding.states[0], encoding.future.read(ranges)[0], strict=True):
        rows.append(network.respond(states[None, None], generated.unsqueeze(1), memory)[1:, 0].exp())
        memory = {layer: [part[:, :1].expand_as(part).contiguous() for part in kept] for layer, kept in memory.items()}
    return torch.stack(rows)


def _find(corpus: Corpus, name: str | None) -> int:
    names = [utterance.name for utterance in corpus.utterances]
    if not names:
        raise corpus.omissions.refusal("there is no audio to draw")
    if name is not None and name not in names:
        raise corpus.omissions.refusal(f"there is no utterance {name}; the first is {names[0]}")
    return 0 if name is None else names.index(name)
