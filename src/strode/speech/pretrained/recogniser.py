"""A frozen recogniser with its adapter: streaming, transcribing and adapting."""

import json
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple, Self

import torch

from strode.errors import StrodeError
from strode.io.atomic import check_outputs
from strode.speech.corpora.chime import WORN
from strode.speech.corpora.opening import PathLike, Source, open_source
from strode.speech.features import RATE
from strode.speech.pretrained.adaptation import STREAMS, fit_adapters
from strode.speech.pretrained.adapter import Adapter
from strode.speech.pretrained.clips import SEGMENT, Clips, split
from strode.speech.pretrained.encoder import CHUNK, REVISED, Encoder
from strode.speech.pretrained.frontend import frame_geometry
from strode.speech.pretrained.generator import Constant
from strode.speech.pretrained.loading import load_frozen
from strode.speech.pretrained.stream import Decoding, PretrainedStream
from strode.speech.pretrained.words import Rule, fixed_wait
from strode.speech.scoring import Score, score
from strode.speech.transcription import transcripts
from strode.support.checks import check_count, check_positive
from strode.support.progress import Progress, silent
from strode.training.budget import Budget
from strode.training.checkpoint import Checkpoint
from strode.training.setting import checked_device, checked_seed

USUAL_WAIT = 6
"""In frames: the least that kept held-out speech safely within 1.5 times the offline errors."""
MOST_EFFORT = 100


class Agreement(NamedTuple):
    """The streamed words of held-out speech, scored against the offline ones."""

    adapted: Score
    plain: Score


class PretrainedRecogniser:
    """A frozen wav2vec2 CTC recogniser, made to stream. `model` is its name on the Hugging Face Hub, or its folder.

    `adapter` is a file that `save` wrote, "none", or "auto" for the shipped one if it was made for this model.
    `wait_ms` is the real audio to wait for after a word ends: on average with an adapter, and always without one.
    `bfloat16` runs the recogniser in that precision, which is faster only where the hardware has it.
    `device`, `progress` and `warn` are as for `Recogniser`.
    """

    def __init__(
        self,
        model: PathLike,
        *,
        adapter: PathLike = "auto",
        wait_ms: int | None = None,
        bfloat16: bool = False,
        device: str | torch.device = "cpu",
        progress: Progress | None = None,
        warn: Callable[[str], None] = warnings.warn,
    ) -> None:
        self._progress = progress or silent
        self._warn = warn
        self._progress("Loading the recogniser", 0)
        frozen = self._frozen = load_frozen(str(model), checked_device(device), bfloat16)
        frame_ms = 1000 * frame_geometry(frozen.model.config)[0] / frozen.rate
        if wait_ms is not None:
            check_count(wait_ms, "--wait-ms", 0, int(REVISED * frame_ms))
        self._wait = USUAL_WAIT if wait_ms is None else round(wait_ms / frame_ms)
        if adapter == "auto":
            self._adapter = Adapter.shipped(frozen)
            if self._adapter is None:
                warn(f"no adapter comes with {model}, so every word waits alike; `strode speech adapt` makes one")
        else:
            self._adapter = None if adapter == "none" else Adapter.load(Path(adapter), frozen)
        self.validation: Agreement | None = None
        """How `adapt` did on the speakers that it held out."""

    def stream(self, rate: int = RATE) -> PretrainedStream:
        """A new stream, with `rate` samples a second."""
        return PretrainedStream(self._frozen, *self._method(self._adapter), rate)

    def transcribe(self, source: Source, *, microphone: str = WORN) -> dict[str, str]:
        """The words for each id, from `source`: a folder, audio files, or a part of CHiME by `microphone`."""
        corpus = open_source(source, microphone)
        texts = transcripts(lambda _, rate: self.stream(rate), corpus, self._progress)
        for note in corpus.omissions.notes():
            self._warn(note)
        return texts

    def adapt(
        self,
        source: Source,
        *,
        microphone: str = WORN,
        effort: float = 1.0,
        seed: int = 0,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Learn a new adapter from the unlabelled speech in `source`, with a tenth of the speakers held out.

        `effort` scales the training, `seed` sets its every draw, and `checkpoint` is a file to resume from.
        """
        check_positive(effort, "--effort")
        if effort > MOST_EFFORT:
            raise StrodeError(f"--effort must be at most {MOST_EFFORT}; got {effort!r}")
        seed = checked_seed(seed)
        frozen = self._frozen
        corpus = open_source(source, microphone)
        if checkpoint is not None:
            check_outputs([Path(checkpoint)], corpus.files)
        training, held_out = split(corpus)
        clips = Clips(frozen, training, corpus.omissions, seed, self._progress)
        if len(clips.features) < SEGMENT * CHUNK:
            raise corpus.omissions.refusal("there is too little audio to learn from; give some minutes of speech")
        held_clips = Clips(frozen, held_out, corpus.omissions, seed, silent, STREAMS * SEGMENT * CHUNK)
        for note in corpus.omissions.notes():
            self._warn(note)
        job = json.dumps([frozen.fingerprint, str(frozen.model.dtype), clips.fingerprint, float(effort), seed])
        saved = None if checkpoint is None else Checkpoint(Path(checkpoint), job)
        adapter = Adapter(frozen, seed=seed)
        fit_adapters(frozen, [adapter], clips, Budget(effort, progress=self._progress, checkpoint=saved, seed=seed))
        self._adapter = adapter
        self.validation = self._agreement(held_clips)
        return self

    def save(self, path: PathLike) -> None:
        """Write the adapter to `path`, as a safetensors file. The recogniser's own weights are not in it."""
        if self._adapter is None:
            raise StrodeError("there is no adapter to save; call adapt first")
        self._adapter.save(Path(path))

    def _method(self, adapter: Adapter | None) -> tuple[Constant | None, Rule]:
        return (adapter.generator, adapter.range.rule(self._wait)) if adapter else (None, fixed_wait(self._wait))

    def _agreement(self, clips: Clips) -> Agreement | None:
        frozen = self._frozen
        offline, adapted, plain = (dict[str, list[str]]() for _ in range(3))
        for index, features in enumerate(clips.each()):
            self._progress("Checking held-out speech", index / len(clips.starts))
            units = Encoder(frozen.model).offline(features).argmax(-1).tolist()
            offline[str(index)] = [word.text for word in frozen.alphabet.spell(units)]
            for heard, adapter in ((adapted, self._adapter), (plain, None)):
                decoding = Decoding(frozen, *self._method(adapter))
                words = [word for chunk in features.split(CHUNK) for word in decoding.hear(chunk, len(chunk) < CHUNK)]
                heard[str(index)] = words + decoding.finish()
        return Agreement(score(offline, adapted), score(offline, plain)) if any(offline.values()) else None
