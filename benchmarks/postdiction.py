"""Streaming a frozen recogniser: errors against delay, for each kind of future and of waiting.

    python benchmarks/postdiction.py LIBRISPEECH FOLDER train|held-out|test [--model NAME] [--bfloat16]

LIBRISPEECH holds `unlabelled`, `test` and `test.txt`. `train` leaves the adapter and its controls in FOLDER, and can be
stopped and run again. The other two stream each utterance once, keep every chunk's logits in FOLDER, and print tables
and draw a figure from them. `held-out` reads no transcript: it degrades the audio of the speakers that training left
out, and scores against what the offline model hears in the clean audio.
"""

import argparse
import pickle
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial
from itertools import accumulate, chain
from pathlib import Path
from typing import NamedTuple

import jiwer
import numpy as np
import soundfile
import torch
from matplotlib.figure import Figure
from torch import Tensor, nn

from strode.report.colours import EVEN, LOSS, OURS, TRUTH
from strode.report.style import WIDTH, save_picture, unframed
from strode.speech import Word
from strode.speech.corpora.kaldi import read_transcripts
from strode.speech.corpora.opening import open_corpus
from strode.speech.pretrained.adaptation import fit_adapters
from strode.speech.pretrained.adapter import Adapter
from strode.speech.pretrained.clips import Clips, split
from strode.speech.pretrained.degradation import degraded
from strode.speech.pretrained.encoder import CHUNK, POSTDICTED, Encoder, Future, Window
from strode.speech.pretrained.frontend import INPUT_EPSILON, Frontend, frame_geometry
from strode.speech.pretrained.generator import GENERATED, STATE, Constant, Generator
from strode.speech.pretrained.loading import Frozen, load_frozen
from strode.speech.pretrained.stream import PAUSE
from strode.speech.pretrained.words import Hypothesis, Release, Rule, Span, fixed_wait
from strode.training.budget import Budget
from strode.training.checkpoint import Checkpoint

WAITS = [0, 2, 4, 6, 8, 10, 12, 16, 20, 24, 32]
WAIT_160_MS = 8
MARGINS = [0, 2, 5, 10, 20, 40, 80, 160, 1000]
RESAMPLES = 2_000
LEGEND = {
    "none": ("No future: fixed real waiting", TRUTH),
    "repeated": ("The last frame repeated", "#a07b00"),
    "constant": ("One learned constant", EVEN),
    "no ODE": ("A generator with no ODE", "#0b8a7a"),
    "ODE": ("The ODE, fixed range", OURS),
    "inferred": ("The ODE, inferred range", LOSS),
}


class Leap(nn.Module):
    """Every frame to come from one feed-forward network, with as many weights as the ODE's field."""

    def __init__(self) -> None:
        super().__init__()
        hidden = round(4 * STATE / (1 + GENERATED))
        self.network = nn.Sequential(
            nn.LayerNorm(STATE), nn.Linear(STATE, hidden), nn.SiLU(), nn.Linear(hidden, GENERATED * STATE)
        )

    def forward(self, state: Tensor) -> Tensor:
        return state[:, None] + self.network(state).unflatten(-1, (GENERATED, STATE))


class WithoutODE(Generator):
    def __init__(self, width: int, layers: int) -> None:
        super().__init__(width, layers)
        self.flow = Leap()


TRAINED = {"ODE": Generator, "no ODE": WithoutODE, "constant": Constant}


def train(frozen: Frozen, data: Path, folder: Path) -> None:
    def progress(stage: str, done: float) -> None:
        print(f"{stage}: {done:.0%}", end="\r", flush=True)

    corpus = open_corpus([data / "unlabelled"])
    clips = Clips(frozen, split(corpus)[0], corpus.omissions, 0, progress)
    adapters = [Adapter(frozen, kind) for kind in TRAINED.values()]
    checkpoint = Checkpoint(folder / "checkpoint", clips.fingerprint)
    fit_adapters(frozen, adapters, clips, Budget(progress=progress, checkpoint=checkpoint))
    for name, adapter in zip(TRAINED, adapters, strict=True):
        adapter.save(folder / f"{name}.safetensors")
        print(f"\n{name}: {sum(weight.numel() for weight in adapter.generator.parameters()):,} parameters")


class Heard(NamedTuple):
    """One utterance, streamed."""

    reference: str
    offline: list[Span]
    seconds: float
    stretches: list[tuple]


class Stretch(NamedTuple):
    """From the frame at which a stream started afresh, up to the next pause."""

    start: int
    counts: list[int]
    """The frames of each chunk."""
    logits: dict[str, list[Tensor]]
    """For each kind of future, those of the window after each chunk."""


def offline_words(frozen: Frozen, samples: np.ndarray) -> list[Span]:
    """From the model as transformers runs it, normalised by the whole utterance."""
    normalised = (samples - samples.mean()) / np.sqrt(samples.var() + INPUT_EPSILON)
    logits = frozen.model(torch.tensor(normalised, dtype=frozen.model.dtype)[None]).logits
    return frozen.alphabet.spell(logits[0].argmax(-1).tolist())


def stream(frozen: Frozen, adapters: dict[str, Adapter], samples: np.ndarray) -> list[tuple]:
    """The fields of each `Stretch`, a chunk at a time as `PretrainedStream` goes.

    Neither the future nor the waiting changes the cache, so one pass serves every method.
    """
    encoder = Encoder(frozen.model)
    frontend = Frontend(frozen)
    names = ["repeated", *adapters]
    stretches = []
    window = None
    frames = 0
    for chunk in chain(frontend.chunks(samples), frontend.chunks(samples[:0], last=True)):
        if window is None:
            counts, logits, silent_windows = [], defaultdict(list), 0
            stretches.append((frames, counts, logits))
        window = encoder.advance(window, chunk[None])
        frames += len(chunk)
        counts.append(len(chunk))
        logits["none"].append(window.logits[0])
        if len(chunk) == CHUNK:
            futures = [adapter.generator(window) for adapter in adapters.values()]
            repeated = Future(chunk[-1].float().expand(1, GENERATED, -1), torch.zeros_like(futures[0].offsets))
            together = Future(*map(torch.cat, zip(repeated, *futures, strict=True)))
            postdicted = encoder.postdict(copies(window, len(names)), together)
        else:
            postdicted = window.logits.expand(len(names), -1, -1)
        for name, own in zip(names, postdicted, strict=True):
            logits[name].append(own.clone())
        silent_windows = 0 if frozen.alphabet.spell(window.logits[0].argmax(-1).tolist()) else silent_windows + 1
        if silent_windows == PAUSE and len(chunk) == CHUNK:
            frontend.restart()
            frames -= CHUNK
            window = None
    return stretches


def copies(window: Window, count: int) -> Window:
    def copied(part: Tensor | list[Tensor]) -> Tensor | list[Tensor]:
        return [*map(copied, part)] if isinstance(part, list) else part.expand(count, *part.shape[1:])

    return Window(*map(copied, window))


@torch.no_grad()
def hear_all(frozen: Frozen, adapters: dict[str, Adapter], data: Path, folder: Path, stage: str) -> list[Heard]:
    if stage == "test":
        utterances = open_corpus([data / "test"]).utterances
        said = read_transcripts(data / "test.txt")
    else:
        utterances = split(open_corpus([data / "unlabelled"]))[1]
    (folder / stage).mkdir(exist_ok=True)
    for seed, utterance in enumerate(utterances):
        if (path := folder / stage / f"{utterance.name}.pickle").exists():
            continue
        samples, rate = soundfile.read(utterance.audio, dtype="float32")
        if stage == "test":
            reference = " ".join(said[utterance.name]).upper()
        else:
            reference = " ".join(word.text for word in offline_words(frozen, samples))
            samples = degraded(samples, rate, np.random.default_rng(seed))
        heard = (reference, offline_words(frozen, samples), len(samples) / rate, stream(frozen, adapters, samples))
        path.write_bytes(pickle.dumps(heard))
    return [Heard(*pickle.loads((folder / stage / f"{it.name}.pickle").read_bytes())) for it in utterances]


def by_words(frozen: Frozen, stretch: Stretch, future: str, rule: Rule) -> list[tuple[str, int]]:
    """What the stream gives, and after how many frames."""
    hypothesis = Hypothesis(frozen.alphabet)
    release = Release(rule)
    words = []
    for count, logits, plain in zip(stretch.counts, stretch.logits[future], stretch.logits["none"], strict=True):
        hypothesis.revise(count, logits, plain)
        words += [(word.text, hypothesis.heard) for word in release.words(hypothesis)]
    hypothesis.revise(0, plain[-POSTDICTED:], plain[-POSTDICTED:])
    return words + [(word.text, hypothesis.heard) for word in release.words(hypothesis, last=True)]


def by_frames(frozen: Frozen, stretch: Stretch, future: str, wait: int) -> list[tuple[str, int]]:
    """The usual way to stream: each frame's unit is fixed once `wait` frames have followed it."""
    units, given = [], []
    for end, logits in zip(accumulate(stretch.counts), stretch.logits[future], strict=True):
        latest = logits.argmax(-1).tolist()
        due = latest[len(units) - (end - len(latest)) : max(0, len(latest) - wait)]
        units += due
        given += [end] * len(due)
    units += latest[len(units) - (end - len(latest)) :]
    given += [end] * (end + 1 - len(given))
    return [(word.text, given[-1 if word.end is None else word.end]) for word in frozen.alphabet.spell(units)]


def decoded(frozen: Frozen, decode: Callable, future: str, setting: Rule | int, heard: Heard) -> list[Word]:
    return [
        Word(text, seconds_in(frozen, stretch.start + frames))
        for stretch in map(Stretch._make, heard.stretches)
        for text, frames in decode(frozen, stretch, future, setting)
    ]


def seconds_in(frozen: Frozen, frames: int) -> float:
    hop, span = frame_geometry(frozen.model.config)
    return ((frames - 1) * hop + span) / frozen.rate


def sure_by(margin: float) -> Rule:
    """A rule with nothing learned: a word waits the longer, the nearer its most doubtful frame is to a tie."""

    def is_ready(hypothesis: Hypothesis, word: Span) -> bool:
        least = hypothesis.margins[word.first - hypothesis.start : word.end - hypothesis.start + 1].min()
        return least * (1 + hypothesis.future_of(word)) >= margin

    return is_ready


def tally(frozen: Frozen, utterances: list[Heard], decode: Callable[[Heard], list[Word]]) -> np.ndarray:
    """For each utterance: errors, words said, the sum of delays in ms, and the words that have a delay.

    A word's delay runs from its last letter in the offline output until it is given, if it is in both.
    """
    rows = []
    for heard in utterances:
        words = decode(heard)
        text = " ".join(word.text for word in words)
        scored = jiwer.process_words(heard.reference, text)
        [alignment] = jiwer.process_words(" ".join(word.text for word in heard.offline), text).alignments
        delays = [
            words[run.hyp_start_idx + step].time - seconds_in(frozen, heard.offline[run.ref_start_idx + step].last + 1)
            for run in alignment
            if run.type == "equal"
            for step in range(run.ref_end_idx - run.ref_start_idx)
        ]
        errors = scored.substitutions + scored.deletions + scored.insertions
        rows.append([errors, len(heard.reference.split()), 1000 * sum(delays), len(delays)])
    return np.array(rows)


def curves_of(frozen: Frozen, adapter: Adapter, utterances: list[Heard]) -> dict[str, np.ndarray]:
    """Each method's tallies, (setting, utterance, 4)."""

    def curve(decode: Callable, future: str, settings: Iterable) -> np.ndarray:
        decoders = (partial(decoded, frozen, decode, future, setting) for setting in settings)
        return np.stack([tally(frozen, utterances, decoder) for decoder in decoders])

    futures = ["none", "repeated", *TRAINED]
    curves = {future: curve(by_words, future, map(fixed_wait, WAITS)) for future in futures}
    curves["inferred"] = curve(by_words, "ODE", map(adapter.range.rule, WAITS))
    curves["margin"] = curve(by_words, "ODE", map(sure_by, MARGINS))
    curves |= {f"{future}, by frames": curve(by_frames, future, WAITS) for future in futures}
    offline = tally(frozen, utterances, lambda heard: [Word(word.text, heard.seconds) for word in heard.offline])
    return curves | {"offline": offline[None]}


def points(tallies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The WER in percent, and the mean delay, of each setting."""
    errors, words, delays, timed = tallies.sum(1).T
    return 100 * errors / words, delays / timed


def report(curves: dict[str, np.ndarray]) -> None:
    count = curves["offline"].shape[1]
    draws = [np.arange(count), *np.random.default_rng(0).integers(count, size=(RESAMPLES, count))]
    resampled = {name: np.array([points(curve[:, draw]) for draw in draws]) for name, curve in curves.items()}

    def shown(values: np.ndarray) -> str:
        low, high = np.quantile(values[1:], [0.025, 0.975])
        return f"{values[0]:.2f} ({low:.2f} to {high:.2f})"

    def wer(name: str, wait: int = 0) -> np.ndarray:
        return resampled[name][:, 0, WAITS.index(wait)]

    def at_delay(name: str, delays: np.ndarray) -> np.ndarray:
        return np.array([np.interp(at, it[1], it[0]) for at, it in zip(delays, resampled[name], strict=True)])

    print(f"WER at mean delay in ms, for waits of {WAITS} frames")
    for name, curve in curves.items():
        print(f"{name:22}", *(f"{rate:5.1f} at {delay:3.0f} " for rate, delay in zip(*points(curve), strict=True)))
    for way in ("", ", by frames"):
        print(f"\nWith no waiting{way}: less none | less the constant | less the ODE | % of what 160 ms wins")
        won = wer(f"none{way}") - wer(f"none{way}", WAIT_160_MS)
        for future in ("repeated", *TRAINED):
            own = wer(future + way)
            differences = [own - wer(other + way) for other in ("none", "constant", "ODE")]
            print(f"{future:10}", *map(shown, differences), shown(-100 * differences[0] / won), sep=" | ")
    others = ("none", "ODE", "margin", "none, by frames")
    print(f"\nThe inferred range: times the offline WER | % fewer errors at equal delay than {others}")
    for index, wait in enumerate(WAITS):
        own, delays = resampled["inferred"][:, :, index].T
        fewer = (shown(100 - 100 * own / at_delay(other, delays)) for other in others)
        print(f"{wait:2}", shown(own / wer("offline")), *fewer, sep=" | ")


def draw(curves: dict[str, np.ndarray], path: Path) -> None:
    figure = Figure(figsize=(WIDTH, 4.6), layout="constrained")
    panels = figure.subplots(1, 2, sharex=True)
    offline = points(curves["offline"])[0][0]
    titles = {"": "Whole words are given (Strode)", ", by frames": "Each frame is fixed"}
    for panel, (way, title) in zip(panels, titles.items(), strict=True):
        for name, (label, colour) in LEGEND.items():
            if name + way in curves:
                rates, delays = points(curves[name + way])
                panel.plot(delays, rates, ".-", color=colour, label=label, linewidth=2 if name == "inferred" else 1)
        panel.axhline(offline, color="black", linewidth=1, label="Offline")
        panel.axhline(1.5 * offline, color="black", linewidth=1, linestyle=":", label="1.5 times offline")
        panel.set(xlabel="Mean delay of a word, ms", ylabel="WER, %")
        panel.set_title(title, loc="left")
    panels[0].legend(frameon=False)
    save_picture(unframed(figure), path)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("folder", type=Path)
    parser.add_argument("stage", choices=["train", "held-out", "test"])
    parser.add_argument("--model", default="facebook/wav2vec2-base-960h")
    parser.add_argument("--bfloat16", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    frozen = load_frozen(arguments.model, bfloat16=arguments.bfloat16)
    if arguments.stage == "train":
        train(frozen, arguments.data, arguments.folder)
        return
    files = {name: arguments.folder / f"{name}.safetensors" for name in TRAINED}
    adapters = {name: Adapter.load(files[name], frozen, kind) for name, kind in TRAINED.items()}
    utterances = hear_all(frozen, adapters, arguments.data, arguments.folder, arguments.stage)
    curves = curves_of(frozen, adapters["ODE"], utterances)
    report(curves)
    draw(curves, arguments.folder / f"{arguments.stage}.png")


if __name__ == "__main__":
    main()
