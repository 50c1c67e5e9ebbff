"""Training, saving and using a speech model."""

import re
import warnings
from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import torch

from strode.errors import StrodeError
from strode.io.atomic import check_outputs
from strode.io.model_file import read_model, write_model
from strode.speech.batches import batch_count
from strode.speech.corpora.chime import WORN
from strode.speech.corpora.corpus import Omissions
from strode.speech.corpora.opening import PathLike, Source, open_source
from strode.speech.examples import read_examples, split_by_speaker
from strode.speech.features import RATE
from strode.speech.network import Network, matched_shape
from strode.speech.pretrained.recogniser import PretrainedRecogniser
from strode.speech.scoring import Score
from strode.speech.settings import SIZES, Design, Shape
from strode.speech.stream import Stream
from strode.speech.training import Trainer, usual_epochs
from strode.speech.transcription import past_sketches, transcripts
from strode.speech.units import Units
from strode.speech.validation import validation_score
from strode.support.checks import check_count, checked_choice
from strode.support.progress import Progress, silent
from strode.support.tensors import arrays_of, tensors_of
from strode.training.checkpoint import Checkpoint
from strode.training.migrations import speech_checkpoint, speech_job
from strode.training.setting import checked_device, checked_seed, seeded

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MOST_EPOCHS = 100_000
HUB_NAME = re.compile(r"\w[\w.-]*/\w[\w.-]*")


class Recogniser:
    """A streaming speech recogniser: "strode" or "ode-rnn" on a `base` of "rnn" or "rtn", or "rtn", "rnn" or "dnn".

    It waits for `lookahead_ms` of real audio, a multiple of 40. `size` is "small", or "paper" for the published widths.
    `seed` sets the weights, the batches and their augmentation, and `device` is torch's. `progress` is given a stage's
    name and its share done, from 0 to 1, and `warn` a line for each cause that left utterances out.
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
        self._design = Design.checked(model, base, lookahead_ms)
        self._size = checked_choice(size, "--size", SIZES)
        self._seed = checked_seed(seed)
        self._device = checked_device(device)
        self._progress = progress or silent
        self._warn = warn
        self._learned: tuple[Network, Units] | None = None
        self.validation: Score | None = None
        """How `fit` did on the speakers that it held out."""

    @property
    def parameter_count(self) -> int:
        return self._fitted()[0].parameter_count()

    def fit(
        self, data: PathLike, *, microphone: str = WORN, epochs: int | None = None, checkpoint: PathLike | None = None
    ) -> Self:
        """Train on a Kaldi data folder, or on a part of CHiME by `microphone`, with a tenth of the speakers held out.

        By default `epochs` make about 1,500 updates, and are at least 10. `checkpoint` is a file to resume from.
        """
        if epochs is not None:
            check_count(epochs, "--epochs", 1, MOST_EPOCHS)
        if not Path(data).exists():
            raise StrodeError(f"there is no folder {data}")
        corpus = open_source(data, microphone)
        size = SIZES[self._size]
        if checkpoint is not None:
            check_outputs([Path(checkpoint)], corpus.files)
        if corpus.utterances and all(utterance.words is None for utterance in corpus.utterances):
            raise StrodeError(f"{data} has no transcripts; training needs a `text` file with the ids of its audio")
        examples, units = read_examples(corpus, self._progress)
        training, validation, notes = split_by_speaker(examples)
        for note in corpus.omissions.notes() + notes:
            self._warn(note)
        default = usual_epochs(training)
        epoch_count = default if epochs is None else int(epochs)
        saved = None
        if checkpoint is not None:
            splits = [training.fingerprint(), validation.fingerprint()]
            job = speech_job(asdict(self._design), self._size, self._seed, epoch_count, splits)
            teacher = matched_shape(self._design.teacher, size, len(units))
            migrate = partial(
                speech_checkpoint,
                batches=batch_count(training),
                default_epochs=default if epochs is None else None,
                teacher_width=teacher.width if self._design.generates else None,
                rotated=size.rotated,
            )
            saved = Checkpoint(Path(checkpoint), job, migrate)
        trainer = Trainer(
            training, validation, len(units), size, epoch_count, self._seed, self._device, self._progress, saved
        )
        network = trainer.fit(self._design)
        self._learned = (network, units)
        self.validation = validation_score(network, units, validation)
        return self

    def transcribe(self, source: Source, *, microphone: str = WORN) -> dict[str, str]:
        """The words for each id, from `source`: a data folder, audio files, or a part of CHiME by `microphone`."""
        corpus = open_source(source, microphone)
        network, units = self._fitted()
        past = past_sketches(network, corpus.utterances)
        texts = transcripts(lambda index, rate: Stream(network, units, rate, past(index)), corpus, self._progress)
        for note in corpus.omissions.notes():
            self._warn(note)
        return texts

    def stream(self, rate: int = RATE) -> Stream:
        """A new conversation, with `rate` samples a second."""
        return Stream(*self._fitted(), rate)

    def postdict(
        self, source: Source, *, utterance: str | None = None, at: float | None = None, microphone: str = WORN
    ) -> "Figure":
        """Draw one utterance's inferred ranges, and one step's softmax as the ODE is read further ahead.

        `source` and `microphone` are as for `transcribe`. `utterance` is an id, by default the first.
        `at` is the step's time in seconds of the utterance, by default where the softmax moves most.
        """
        from strode.speech.figure import draw

        corpus = open_source(source, microphone)
        figure = draw(*self._fitted(), corpus, utterance, at)
        for note in Omissions(cut_short=corpus.omissions.cut_short).notes():
            self._warn(note)
        return figure

    def save(self, path: PathLike) -> None:
        """Write the fitted model to `path`, as a safetensors file."""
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
        **options: Any,
    ) -> Self | PretrainedRecogniser:
        """Open a model, ready to transcribe. `device`, `progress` and `warn` are the constructor's.

        `path` is a file that `save` wrote. Or it is the folder or the name (owner/model) of a pretrained recogniser,
        and then `options` are those of `PretrainedRecogniser`.
        """
        if is_pretrained(path):
            return PretrainedRecogniser(path, device=device, progress=progress, warn=warn, **options)
        recogniser = cls._from_file(path, device, progress, warn)
        if options:
            option = next(iter(options)).replace("_", "-")
            raise StrodeError(f"--{option} is for pretrained recognisers, and Strode trained {path}")
        return recogniser

    @classmethod
    def _from_file(
        cls, path: PathLike, device: str | torch.device, progress: Progress | None, warn: Callable[[str], None]
    ) -> Self:
        device = checked_device(device)
        saved, arrays = read_model(Path(path), "speech")
        try:
            recogniser = cls(**saved["design"], size=saved["size"], device=device, progress=progress, warn=warn)
            with seeded(0):
                network = Network(recogniser._design, Shape(**saved["shape"]))
            network.load_state_dict(tensors_of(arrays))
            recogniser._learned = network.to(device).eval(), Units(saved["units"])
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise StrodeError(f"{path} is damaged: its settings and weights do not make a model") from error
        return recogniser

    def _fitted(self) -> tuple[Network, Units]:
        if self._learned is None:
            raise StrodeError("this Recogniser is not trained yet; call fit or load first")
        return self._learned


def is_pretrained(model: PathLike) -> bool:
    """Whether it names a folder, or a model on the Hugging Face Hub, and not a file of Strode's."""
    path = Path(model)
    return path.is_dir() or bool(
        not path.exists() and path.suffix != ".safetensors" and HUB_NAME.fullmatch(path.as_posix())
    )
