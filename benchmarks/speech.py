"""Every speech model on AN4: accuracy, size, speed and how late its words come.

    python benchmarks/speech.py FOLDER [--test]

Run it from the corpus's folder, which holds `train`, `test` and `lexicon.txt`. Models are trained two at a time, on one
thread each, and kept in FOLDER. The test set is read only with --test, which needs `pip install pocketsphinx`.
"""

import argparse
import json
import multiprocessing
import time
from pathlib import Path
from unittest.mock import patch

import jiwer
import numpy as np
import soundfile
import torch

from strode.speech import Recogniser, Word, score, training
from strode.speech.corpora.kaldi import read_transcripts
from strode.speech.corpora.opening import open_corpus
from strode.speech.features import RATE
from strode.speech.scoring import bootstrap_interval
from strode.speech.transcription import transcribed

ROWS = {
    "STRODE": ({"model": "strode"}, 3),
    "RNN": ({"model": "rnn"}, 3),
    "RNN, 160 ms of look-ahead": ({"model": "rnn", "lookahead_ms": 160}, 1),
    "STRODE, no auxiliary loss": ({"model": "strode"}, 1),
    "STRODE on RTN": ({"model": "strode", "base": "rtn"}, 1),
    "ODE-RNN": ({"model": "ode-rnn"}, 1),
    "RTN": ({"model": "rtn"}, 1),
    "DNN": ({"model": "dnn"}, 1),
}
CHUNK = RATE // 10
ALIGNER_FRAME = 0.01


def model_path(folder: Path, row: str, seed: int) -> Path:
    return folder / f"{'-'.join(row.replace(',', '').lower().split())}-{seed}.safetensors"


def train(row: str, seed: int, path: Path) -> None:
    torch.set_num_threads(1)
    start = time.process_time()
    with patch.object(training, "FORECAST_WEIGHT", 0 if "no auxiliary" in row else training.FORECAST_WEIGHT):
        recogniser = Recogniser(**ROWS[row][0], seed=seed).fit("train")
    facts = {"minutes": (time.process_time() - start) / 60, "validation": recogniser.validation.wer}
    path.with_suffix(".json").write_text(json.dumps(facts))
    recogniser.save(path)


def word_ends(audio: dict[str, np.ndarray], said: dict[str, list[str]]) -> dict[str, list[float]]:
    """When each word ends, by PocketSphinx's forced alignment. An utterance that it cannot align is left out."""
    from pocketsphinx import Decoder

    decoder, ends = Decoder(dict=None, lm=None, bestpath=False, loglevel="FATAL"), {}
    for line in Path("lexicon.txt").read_text().splitlines():
        word, phones = line.split(maxsplit=1)
        decoder.add_word(word, phones, update=False)
    for name, samples in audio.items():
        decoder.set_align_text(" ".join(said[name]))
        decoder.start_utt()
        decoder.process_raw(samples.tobytes(), full_utt=True)
        decoder.end_utt()
        spoken = [part for part in decoder.seg() or () if part.word[0] not in "<[("]
        if len(spoken) == len(said[name]):
            ends[name] = [(part.end_frame + 1) * ALIGNER_FRAME for part in spoken]
    return ends


def delays(heard: dict[str, list[Word]], said: dict[str, list[str]], ends: dict[str, list[float]]) -> list[float]:
    """For each word that was right, the audio needed to give it, less the time at which it ended."""
    late = []
    for name, own in ends.items():
        aligned = jiwer.process_words(" ".join(said[name]).lower(), " ".join(w.text for w in heard[name]).lower())
        for run in (run for run in aligned.alignments[0] if run.type == "equal"):
            words = heard[name][run.hyp_start_idx : run.hyp_end_idx]
            late += [word.time - end for word, end in zip(words, own[run.ref_start_idx :], strict=False)]
    return late


def real_time_factor(recogniser: Recogniser, audio: dict[str, np.ndarray]) -> float:
    stream, start = recogniser.stream(), time.perf_counter()
    for samples in audio.values():
        for first in range(0, len(samples), CHUNK):
            stream.feed(samples[first : first + CHUNK])
        stream.finish()
    return (time.perf_counter() - start) / (sum(map(len, audio.values())) / RATE)


def errors(said: dict[str, list[str]], heard: dict[str, list[Word]]) -> np.ndarray:
    texts = {name: [word.text for word in heard[name]] for name in said}
    return np.array([score({name: said[name]}, {name: texts[name]}).wer * len(said[name]) for name in said])


def report(folder: Path) -> None:
    torch.set_num_threads(1)
    corpus, said = open_corpus([Path("test")], "worn"), read_transcripts(Path("test/text"))
    audio = {
        name: soundfile.read(path, dtype="int16")[0] for name, (path,) in read_transcripts(Path("test/wav.scp")).items()
    }
    ends, counts, wrong = word_ends(audio, said), [len(words) for words in said.values()], {}
    print(f"{sum(counts)} words. {len(ends)} of {len(said)} utterances were aligned.")
    for row, (_, seeds) in ROWS.items():
        models = [Recogniser.load(model_path(folder, row, seed)) for seed in range(seeds)]
        runs = [{own.name: words for own, words in transcribed(*m._fitted(), corpus, lambda *_: None)} for m in models]
        each = np.array([errors(said, heard) for heard in runs])
        wrong[row] = each.mean(0)
        low, high = bootstrap_interval(wrong[row], counts)
        late = 1000 * np.quantile([delay for heard in runs for delay in delays(heard, said, ends)], [0.5, 0.9])
        print(
            f"{row}: WER {wrong[row].sum() / sum(counts):.1%} ({low:.1%} to {high:.1%}), by seed "
            f"{(100 * each.sum(1) / sum(counts)).round(1)}, {models[0].parameter_count:,} parameters, real-time factor "
            f"{real_time_factor(models[0], audio):.4f}, delay {late[0]:.0f} ms (90% within {late[1]:.0f})"
        )
    for row in list(ROWS)[1:]:
        more = wrong[row] - wrong["STRODE"]
        low, high = bootstrap_interval(more, counts)
        print(f"{row}, less STRODE: {more.sum() / sum(counts):+.1%} ({low:+.1%} to {high:+.1%})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--test", action="store_true")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    jobs = [(row, seed, model_path(arguments.folder, row, seed)) for row in ROWS for seed in range(ROWS[row][1])]
    with multiprocessing.get_context("spawn").Pool(2) as pool:
        pool.starmap(train, [job for job in jobs if not job[2].exists()], chunksize=1)
    for row, seed, path in jobs:
        facts = json.loads(path.with_suffix(".json").read_text())
        print(
            f"{row}, seed {seed}: validation WER {facts['validation']:.1%}, {facts['minutes']:.1f} minutes of one core"
        )
    if arguments.test:
        report(arguments.folder)


if __name__ == "__main__":
    main()
