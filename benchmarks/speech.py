"""The speech models on AN4, cross-validated over the training set's speakers and compared in pairs.

    python benchmarks/speech.py FOLDER [MODEL ...] [--updates N] [--folds N ...] [--seeds N] [--test]

Run it from the corpus's folder, which holds `train`, `test` and `lexicon.txt`. It trains on one thread, and keeps each
model in FOLDER, so it can be stopped and run again, or run twice at once with different --folds. Empty FOLDER when the
recipe changes. The test set is read only with --test, by models trained on the whole training set.
Delays need `pip install pocketsphinx`.
"""

import argparse
import json
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from itertools import product
from pathlib import Path
from unittest.mock import patch

import jiwer
import numpy as np
import pandas as pd
import soundfile
import torch
from torch import Tensor

from strode.speech import Stream, Word, training
from strode.speech.corpora.kaldi import read_transcripts
from strode.speech.corpora.opening import open_corpus
from strode.speech.examples import Example, Split, read_examples, split_by_speaker
from strode.speech.features import HOP, RATE, WINDOW
from strode.speech.layers import Memory, padded
from strode.speech.network import Encoding, Network, step_means
from strode.speech.relations import History
from strode.speech.scoring import bootstrap_interval
from strode.speech.settings import SIZES, TEACHER_STEPS, Design, Shape
from strode.speech.stream import step_end
from strode.speech.units import Decoder, Units
from strode.speech.validation import outputs
from strode.support.progress import silent

FOLDS = 4
CHUNK = RATE // 10
ALIGNER_FRAME = 0.01


class WithoutFuture(Network):
    """Its ODE still learns to predict the teacher, but the upper layers never read it."""

    def respond(self, states: Tensor, generated: Tensor | None, memory: Memory) -> Tensor:
        return super().respond(states, None, memory)


class WithRealFuture(Network):
    """The real features 160 ms ahead, through the input that the ODE would feed. It has no teacher, like `rnn`."""

    def encode(self, frames: Tensor, history: History, memory: Memory) -> Encoding:
        states, _, graph_kl = super().encode(frames, history, memory)
        real = padded(step_means(frames), TEACHER_STEPS)[:, TEACHER_STEPS:]
        return Encoding(states + self.from_future(real), None, graph_kl)


@dataclass(frozen=True)
class Model:
    design: Design
    network: type[Network] = Network

    @property
    def steps_ahead(self) -> int:
        return TEACHER_STEPS if self.network is WithRealFuture else self.design.steps_ahead


MODELS = {
    "rnn": Model(Design("rnn")),
    "look-ahead": Model(Design().teacher),
    "strode": Model(Design()),
    "no-future": Model(Design(), WithoutFuture),
    "fixed-range": Model(Design("ode-rnn")),
    "real-future": Model(Design("ode-rnn"), WithRealFuture),
    "rtn": Model(Design("rtn")),
    "dnn": Model(Design("dnn")),
    "strode-on-rtn": Model(Design("strode", "rtn")),
}


def trained(name: str, trainer: training.Trainer, folder: Path) -> Network:
    """A fold's model with look-ahead is also its teacher, just as `Trainer.fit` would train it."""
    model, path = MODELS[name], folder / f"{name}.pt"
    if not path.exists():
        taught = model.design.generates and model.network is not WithRealFuture
        teacher, start = trained("look-ahead", trainer, folder) if taught else None, time.process_time()
        with patch.object(training, "Network", model.network):
            network = trainer.fit_alone(model.design) if teacher is None else trainer.distil(model.design, teacher)
        print(f"{path}: {(time.process_time() - start) / 60:.1f} minutes of one core", flush=True)
        torch.save((asdict(network.shape), network.state_dict()), path)
    shape, weights = torch.load(path)
    network = model.network(model.design, Shape(**shape))
    network.load_state_dict(weights)
    return network.eval()


@torch.no_grad()
def heard(network: Network, units: Units, split: Split, steps_ahead: int) -> dict[str, list[Word]]:
    words = {}
    for chosen, batch, log_probabilities in outputs(network, split):
        for index, steps, likeliest in zip(chosen, batch.output_steps, log_probabilities.argmax(-1), strict=True):
            example, decoder = split.examples[index], Decoder(units)
            seconds = (len(example.frames) - 1) * HOP + WINDOW
            texts = enumerate(map(decoder.step, likeliest[:steps].tolist()), 1 + steps_ahead)
            words[example.utterance.name] = [Word(text, min(step_end(at), seconds)) for at, text in texts if text]
    return words


def audio(part: str) -> dict[str, np.ndarray]:
    paths = read_transcripts(Path(part, "wav.scp"))
    return {name: soundfile.read(path, dtype="int16")[0] for name, (path,) in paths.items()}


def word_ends(part: str, path: Path) -> dict[str, list[float]]:
    """When each word ends, by PocketSphinx's forced alignment. An utterance that it cannot align is left out."""
    if not path.exists():
        import pocketsphinx

        decoder = pocketsphinx.Decoder(dict=None, lm=None, bestpath=False, loglevel="FATAL")
        said, ends = read_transcripts(Path(part, "text")), {}
        for line in Path("lexicon.txt").read_text().splitlines():
            decoder.add_word(*line.split(maxsplit=1), update=False)
        for name, samples in audio(part).items():
            decoder.set_align_text(" ".join(said[name]))
            decoder.start_utt()
            decoder.process_raw(samples.tobytes(), full_utt=True)
            decoder.end_utt()
            spoken = [own for own in decoder.seg() or () if own.word[0] not in "<[("]
            if len(spoken) == len(said[name]):
                ends[name] = [(own.end_frame + 1) * ALIGNER_FRAME for own in spoken]
        path.write_text(json.dumps(ends))
    return json.loads(path.read_text())


def scored(examples: Sequence[Example], words: dict[str, list[Word]], ends: dict[str, list[float]]) -> pd.DataFrame:
    """Summed by speaker. A right word's delay is the audio needed to give it, less the time at which it ended."""
    rows = []
    for utterance in (example.utterance for example in examples):
        said, given, delays = utterance.words or (), words[utterance.name], []
        aligned = jiwer.process_words(" ".join(said).lower(), " ".join(word.text for word in given).lower())
        for run in (run for run in aligned.alignments[0] if run.type == "equal"):
            own_ends = ends.get(utterance.name, [])[run.ref_start_idx : run.ref_end_idx]
            delays += [word.time - end for word, end in zip(given[run.hyp_start_idx :], own_ends, strict=False)]
        errors = aligned.substitutions + aligned.deletions + aligned.insertions
        rows.append((utterance.speaker, len(said), errors, len(delays), 1000 * sum(delays)))
    return pd.DataFrame(rows, columns=["speaker", "words", "errors", "timed", "delay"]).groupby("speaker").sum()


def real_time_factor(network: Network, units: Units, part: str) -> float:
    sounds, stream, start = audio(part).values(), Stream(network, units, RATE), time.perf_counter()
    for samples in sounds:
        for first in range(0, len(samples), CHUNK):
            stream.feed(samples[first : first + CHUNK])
        stream.finish()
    return (time.perf_counter() - start) / (sum(map(len, sounds)) / RATE)


def report(scores: dict[str, pd.DataFrame]) -> None:
    """Intervals are 95% bootstraps over speakers. They leave out the noise of training, which the runs show."""

    def share(errors: pd.Series, words: pd.Series) -> str:
        low, high = bootstrap_interval(errors.groupby("speaker").sum(), words.groupby("speaker").sum())
        runs = 100 * errors.groupby("seed").sum() / words.groupby("seed").sum()
        return f"{errors.sum() / words.sum():.2%} ({low:.2%} to {high:.2%}), by run {runs.round(1).tolist()}"

    for name, own in scores.items():
        words, delay = own.words.groupby("speaker").first(), own.delay.sum() / own.timed.sum()
        print(f"{name}: {words.sum():,} words of {len(words)} speakers, mean delay {delay:+.0f} ms")
        print(f"    WER {share(own.errors, own.words)}")
        for other in (other for other in ("rnn", "strode") if other in scores and other != name):
            print(f"    less {other} {share(own.errors - scores[other].errors, own.words)}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--updates", type=int, default=training.USUAL_UPDATES)
    parser.add_argument("--folds", type=int, nargs="+", default=range(FOLDS), choices=range(FOLDS))
    parser.add_argument("--seeds", type=int, default=1, help="how many times each model is trained on each fold")
    parser.add_argument("--test", action="store_true")
    arguments = parser.parse_intermixed_args()
    torch.set_num_threads(1)
    arguments.folder.mkdir(parents=True, exist_ok=True)
    examples, units = read_examples(open_corpus([Path("train")], "worn"), silent)
    part, speakers = "test" if arguments.test else "train", sorted({own.utterance.speaker for own in examples})
    ends, scores = word_ends(part, arguments.folder / f"{part}-ends.json"), {name: {} for name in arguments.models}
    for fold, repeat in product([FOLDS] if arguments.test else sorted(set(arguments.folds)), range(arguments.seeds)):
        unheard = [] if arguments.test else speakers[fold::FOLDS]
        held = [own for own in examples if own.utterance.speaker in unheard]
        if arguments.test:
            held, _ = read_examples(open_corpus([Path("test")], "worn"), silent)
        fitted, validation, _ = split_by_speaker([own for own in examples if own.utterance.speaker not in unheard])
        epochs = training.usual_epochs(fitted, arguments.updates)
        seed = repeat if arguments.test else 100 * (1 + repeat) + fold
        trainer = training.Trainer(fitted, validation, len(units), SIZES["small"], epochs, seed)
        (folder := arguments.folder / f"fold-{fold}-{epochs}-epochs-seed-{seed}").mkdir(exist_ok=True)
        for name in arguments.models:
            network = trained(name, trainer, folder)
            words = heard(network, units, Split.of(held), MODELS[name].steps_ahead)
            scores[name][seed] = scored(held, words, ends)
            if arguments.test and MODELS[name].network is Network:
                factor = real_time_factor(network, units, part)
                print(f"{name}: {network.parameter_count():,} parameters, real-time factor {factor:.3f}")
    report({name: pd.concat(own, names=["seed"]) for name, own in scores.items()})


if __name__ == "__main__":
    main()
