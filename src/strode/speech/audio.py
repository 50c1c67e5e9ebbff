"""Reading one utterance's samples, and nothing else of its file."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import soundfile
from numpy.typing import NDArray

from strode.io.formats.audio import is_cut_short
from strode.speech.corpora.corpus import Unusable, Utterance

Samples = NDArray[np.float32]

LOWEST_RATE, HIGHEST_RATE = 4_000, 384_000
BLOCK_SECONDS = 20
OVERSHOOT = 0.5
"""A segment may end this many seconds after its recording, as in Kaldi."""
LOUDEST = 100.0
"""Full scale is 1. Floating-point audio can pass it, but not by this much."""


@dataclass(frozen=True)
class Sound:
    rate: int
    seconds: float
    blocks: Iterator[Samples]


@contextmanager
def opened(utterance: Utterance, cut_short: list[str] | None = None) -> Iterator[Sound]:
    """`cut_short` gets the utterance's name if it runs to the end of a file that was truncated."""
    path = utterance.audio
    try:
        if not path.is_file():
            where = "" if path.is_absolute() else ", from the working directory"
            raise Unusable("missing audio", f"{path}{where}")
        if not path.stat().st_size:
            raise Unusable("empty audio", path)
        with path.open("rb") as bytes_, soundfile.SoundFile(bytes_) as file:
            first, count = _stretch(file, utterance)
            if cut_short is not None and first + count == file.frames and is_cut_short(file.extra_info):
                cut_short.append(utterance.name)
            file.seek(first)
            yield Sound(file.samplerate, count / file.samplerate, _blocks(file, count, utterance))
    except soundfile.LibsndfileError as error:
        raise Unusable("unreadable audio", f"{path}: {error.error_string.rstrip('.')}") from error
    # soundfile gives a TypeError for a file that ends in .raw, which has no header.
    except (OSError, TypeError) as error:
        raise Unusable("unreadable audio", f"{path}: {getattr(error, 'strerror', error)}") from error


def _stretch(file: soundfile.SoundFile, utterance: Utterance) -> tuple[int, int]:
    rate = file.samplerate
    path = utterance.audio
    if not LOWEST_RATE <= rate <= HIGHEST_RATE:
        raise Unusable(f"a sample rate outside {LOWEST_RATE:,} to {HIGHEST_RATE:,} Hz", f"{path}: {rate:,} Hz")
    if utterance.channel is not None and not 0 <= utterance.channel < file.channels:
        raise Unusable("a channel that its recording lacks", f"{path}: channel {utterance.channel}")
    seconds = file.frames / rate
    end = seconds if utterance.end is None else utterance.end
    if file.frames and (utterance.start >= seconds or end > seconds + OVERSHOOT):
        raise Unusable("a segment past the end of its recording", f"{path} has {seconds:g} s")
    first, last = (round(min(time, seconds) * rate) for time in (utterance.start, end))
    if last <= first:
        raise Unusable("empty audio", path)
    return first, last - first


def _blocks(file: soundfile.SoundFile, count: int, utterance: Utterance) -> Iterator[Samples]:
    # The count in a header can be more than the file holds.
    while count and len(block := file.read(min(count, BLOCK_SECONDS * file.samplerate), "float32", always_2d=True)):
        if not np.abs(block).max() <= LOUDEST:
            raise Unusable("samples that are not finite, or far past full scale", utterance.audio)
        count -= len(block)
        yield block.mean(1) if utterance.channel is None else block[:, utterance.channel]
