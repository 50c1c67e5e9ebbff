"""The postdiction figure: ranges over a spectrogram, and one step's softmax against future time."""

import numbers

import numpy as np
import torch
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from torch import Tensor

from strode.errors import StrodeError
from strode.report.colours import EVEN, LOSS, OURS, TRUTH
from strode.report.style import WIDTH, unframed
from strode.speech.corpora.corpus import Corpus, Unusable
from strode.speech.examples import utterance_frames
from strode.speech.features import BANDS, HOP
from strode.speech.layers import Memory, padded
from strode.speech.network import Encoding, Network
from strode.speech.postdiction import EDGES, REACH, Future, quantile
from strode.speech.relations import History
from strode.speech.settings import FRAMES_PER_STEP, STEP
from strode.speech.stream import Steps
from strode.speech.transcription import past_sketches
from strode.speech.units import BLANK, Decoder, Units

TIMES = torch.linspace(0, REACH, 65)
COLOURS = (OURS, EVEN, "#2a8a57", "#8250b5")
"""One for each of the likeliest units, which alone are shown."""


@torch.no_grad()
def draw(network: Network, units: Units, corpus: Corpus, name: str | None, at: float | None) -> Figure:
    """Of the first utterance, and at the step whose softmax moves most, unless told others."""
    if not (names := [utterance.name for utterance in corpus.utterances]):
        raise corpus.omissions.refusal("there is no audio to draw")
    if (name := names[0] if name is None else name) not in names:
        raise corpus.omissions.refusal(f"there is no utterance {name}; the first is {names[0]}")
    try:
        frames = utterance_frames(corpus.utterances[names.index(name)], corpus.omissions.cut_short)
    except Unusable as fault:
        raise StrodeError(f"cannot draw {name}: {fault}") from fault
    past = past_sketches(network, corpus.utterances)(names.index(name))
    steps = len(frames) // FRAMES_PER_STEP
    ahead = network.design.steps_ahead
    whole = padded(network.normalised(frames), FRAMES_PER_STEP * ahead)[None, : FRAMES_PER_STEP * (steps + ahead)]
    encoding = network.encode(whole, network.normalised_history(History.of([past])), Memory())
    if (future := encoding.future) is None:
        raise StrodeError(f"this model is {network.design.model}, and only strode and ode-rnn generate the future")
    if at is not None and not (isinstance(at, numbers.Real) and 0 <= at <= steps * STEP):
        raise StrodeError(f"--at must be from 0 to {steps * STEP:.2f}, the seconds in {name}; got {at!r}")
    softmax = softmax_by_range(network, encoding, TIMES.to(whole))
    step = int((softmax.amax(1) - softmax.amin(1)).amax(1).argmax()) if at is None else min(int(at / STEP), steps - 1)

    decoder = Decoder(units)
    likeliest = Steps(network, past).hear(frames, last=True).argmax(-1).tolist()

    figure = Figure(figsize=(WIDTH, 7), layout="constrained")
    above, below = figure.subplots(2)
    _softmax(below, softmax[step].cpu(), units, future, step)
    unframed(figure)
    _ranges(above, frames, [*map(decoder.step, likeliest), decoder.flush()], future, step)
    above.set_title(f"{name}: the range of each step, and the words as given", loc="left", parse_math=False)
    return figure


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


def _ranges(panel: Axes, frames: Tensor, words: list[str | None], future: Future, step: int) -> None:
    """`words` has what each step gave."""
    seconds = len(frames) * HOP
    ranges = future.ranges[0].cpu()
    ends = STEP * np.arange(1, len(ranges) + 1)
    panel.imshow(frames.T, "Greys", origin="lower", aspect="auto", extent=(0, seconds, 0, BANDS), alpha=0.6)
    panel.set(xlabel="Time (s)", ylabel="Mel band")
    over = panel.twinx()
    over.plot(ends, 1000 * ranges, color=OURS, label="Fixed range" if future.log_posterior is None else "Mean range")
    if future.log_posterior is not None:
        bounds = quantile(future.log_posterior[0].exp().cpu(), torch.tensor([[0.1], [0.9]]))
        over.fill_between(ends, *(1000 * bounds), color=OURS, alpha=0.2, lw=0, label="80% of the posterior")
    over.axvline(ends[step], color=LOSS, linestyle="--", label="The step below")
    for heard, word in enumerate(words, 1):
        if word:
            place = min(heard * STEP, seconds)
            over.text(place, 1200 * REACH, word, rotation=90, ha="right", va="top", parse_math=False)
    over.set(ylim=(0, 1220 * REACH), xlim=(0, seconds), ylabel="Range (ms)")
    over.legend(loc="upper right", bbox_to_anchor=(1, -0.18), ncols=3, frameon=False)


def _softmax(panel: Axes, softmax: Tensor, units: Units, future: Future, step: int) -> None:
    """`softmax` is (time, unit)."""
    shown: list[tuple[Artist, str]] = []
    for unit, colour in zip(softmax.amax(0).argsort(descending=True), COLOURS, strict=False):
        (line,) = panel.plot(1000 * TIMES, softmax[:, unit], color=colour)
        shown.append((line, "(blank)" if unit == BLANK else units.spellings[unit].strip()))
    shown.append((panel.axvline(1000 * future.ranges[0, step].item(), color=LOSS, linestyle="--"), "The range used"))
    if future.log_posterior is not None:
        density = future.log_posterior[0, step].exp().cpu() / EDGES.diff()
        shading = panel.stairs(0.3 * density / density.max(), 1000 * EDGES, fill=True, color=TRUTH, alpha=0.3)
        shown.append((shading, "Its posterior (scaled)"))
    legend = panel.legend(*zip(*shown, strict=True), frameon=False, loc="center left", bbox_to_anchor=(1, 0.5))
    for text in legend.texts:
        text.set_parse_math(False)
    panel.set(xlim=(0, 1000 * REACH), ylim=(0, 1.02), xlabel="Future time at which the ODE is read (ms)")
    panel.set_ylabel("Probability")
    panel.set_title(f"The softmax of the step that ends at {(step + 1) * STEP:.2f} s", loc="left")
