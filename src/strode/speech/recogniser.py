"""Training, saving and using a speech model."""

from __future__ import annotations

import json
import os
import warnings
from collections import ChainMap
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import torch

from strode.errors import StrodeError
from strode.io.atomic import check_outputs
from strode.io.model_file import read_model, write_model
from strode.speech.corpora.chime import WORN
from strode.speech.corpora.corpus import Corpus, Omissions
from strode.speech.corpora.opening import open_corpus
from strode.speech.examples import read_examples, split_by_speaker
from strode.speech.features import RATE
from strode.speech.network import Network
from strode.speech.scoring import Score
from strode.speech.settings import SIZES, Design, Shape, checked_choice
from strode.speech.stream import Stream
from strode.speech.training import Trainer, usual_epochs
from strode.speech.transcription import transcribed
from strode.speech.units import Units
from strode.speech.validation import validation_score
from strode.support.checks import check_count
from strode.support.progress import Progress, silent
from strode.support.tensors import arrays_of, tensors_of
from strode.training.checkpoint import Checkpoint
from strode.training.distributed import all_gather
from strode.training.setting import checked_device, checked_seed, seeded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

PathLike = str | os.PathLike[str]
Source = PathLike | Sequence[PathLike]
MOST_EPOCHS = 100_000


class Recogniser:
    """The model "strode", "ode-rnn", "rtn", "rnn" or "dnn". The first two stand on the `base` "rnn" or "rtn".

    `warn` is given a line for each cause that left utterances out, with their count and names.
    """

    def __init__(
        self,
        model: str = "strode",
        *,
        base: str = "rnn",
        lookahead_ms: int = 0,
        size: str = "small",
        seed: int = 0,
        device: str | torch.device = "cpu",
        progress: Progress | None = None,
        warn: Callable[[str], None] = warnings.warn,
    ) -> None:
        self._design, self._size = Design.checked(model, base, lookahead_ms), checked_choice(size, "--size", [*SIZES])
        self._seed, self._device = checked_seed(seed), checked_device(device)
        self._progress, self._warn = progress or silent, warn
        self._learned: tuple[Network, Units] | None = None
        self.validation: Score | None = None
        """How `fit` did on the speakers that it held out."""

    @property
    def parameter_count(self) -> int:
        return self._fitted()[0].parameter_count()

    def fit(
        self, data: PathLike, *, microphone: str = WORN, epochs: int | None = None, checkpoint: PathLike | None = None
    ) -> Recogniser:
        """Train on a Kaldi data folder or a part of CHiME. `checkpoint` is a file, written often and resumed from."""
        if epochs is not None:
            check_count(epochs, "--epochs", 1, MOST_EPOCHS)
        if not Path(data).exists():
            raise StrodeError(f"there is no folder {data}")
        corpus, size = _opened(data, microphone), SIZES[self._size]
        if checkpoint is not None:
            check_outputs([Path(checkpoint)], corpus.files)
        if corpus.utterances and all(utterance.words is None for utterance in corpus.utterances):
            raise StrodeError(
                f"{data} has no transcripts; training needs a folder whose `text` has the ids of its audio"
            )
        examples, units = read_examples(corpus, self._progress)
        training, validation, notes = split_by_speaker(examples)
        for note in corpus.omissions.notes() + notes:
            self._warn(note)
        epochs, saved = usual_epochs(training) if epochs is None else int(epochs), None
        if checkpoint is not None:
            model = [asdict(self._design), self._size, self._seed]
            splits = [training.fingerprint(), validation.fingerprint()]
            saved = Checkpoint(Path(checkpoint), json.dumps(["distilled", *model, epochs, *splits]))
        trainer = Trainer(
            training, validation, len(units), size, epochs, self._seed, self._device, self._progress, saved
        )
        network = trainer.fit(self._design)
        self._learned, self.validation = (network, units), validation_score(network, units, validation)
        return self

    def transcribe(self, source: Source, *, microphone: str = WORN) -> dict[str, str]:
        """The words for each id, from a data folder, a part of CHiME, or audio files."""
        (network, units), corpus = self._fitted(), _opened(source, microphone)
        heard = transcribed(network, units, corpus, self._progress)
        texts = ChainMap(*all_gather({own.name: " ".join(word.text for word in words) for own, words in heard}))
        transcripts = {own.name: texts[own.name] for own in corpus.utterances if own.name in texts}
        if not transcripts:
            raise corpus.omissions.refusal("there is no audio to transcribe")
        for note in corpus.omissions.notes():
            self._warn(note)
        return transcripts

    def stream(self, rate: int = RATE) -> Stream:
        """A new conversation, with `rate` samples a second."""
        return Stream(*self._fitted(), rate)

    def postdict(
        self, source: Source, *, utterance: str | None = None, at: float | None = None, microphone: str = WORN
    ) -> Figure:
        """Draw one utterance's inferred ranges, and the softmax `at` one time as the ODE is read further ahead."""
        from strode.speech.figure import draw
        from strode.speech.readout import read_out

        (network, units), corpus = self._fitted(), _opened(source, microphone)
        readout = read_out(network, units, corpus, utterance, at)
        for note in Omissions(cut_short=corpus.omissions.cut_short).notes():
            self._warn(note)
        return draw(readout)

    def save(self, path: PathLike) -> None:
        """Write the fitted model as a safetensors file."""
        network, units = self._fitted()
        settings = {
            "kind": "speech",
            "design": asdict(network.design),
            "size": self._size,
            "shape": asdict(network.shape),
            "units": units.spellings,
        }
        write_model(Path(path), settings, arrays_of(network.state_dict()))

    @classmethod
    def load(
        cls,
        path: PathLike,
        *,
        device: str | torch.device = "cpu",
        progress: Progress | None = None,
        warn: Callable[[str], None] = warnings.warn,
    ) -> Recogniser:
        """Open a saved model, ready to transcribe."""
        device = checked_device(device)
        saved, tensors = read_model(Path(path), "speech")
        try:
            recogniser = cls(**saved["design"], size=saved["size"], device=device, progress=progress, warn=warn)
            with seeded(0):
                network = Network(recogniser._design, Shape(**saved["shape"]))
            network.load_state_dict(tensors_of(tensors))
            recogniser._learned = network.to(device).eval(), Units(saved["units"])
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise StrodeError(f"{path} is damaged: its settings and weights do not make a model") from error
        return recogniser

    def _fitted(self) -> tuple[Network, Units]:
        if self._learned is None:
            raise StrodeError("this Recogniser is not trained yet; call fit or load first")
        return self._learned


def _opened(source: Source, microphone: str) -> Corpus:
    return open_corpus([Path(source)] if isinstance(source, str | os.PathLike) else [*map(Path, source)], microphone)
