"""WAV and FLAC. Samples are read as fractions of full scale."""

import io
import re
import shutil
import struct
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from strode.data import Floats, Stream, Table
from strode.data.stream import Header
from strode.data.table import BLOCK_CELLS, listed, spans
from strode.errors import StrodeError
from strode.io.annotations import annotated
from strode.io.audio import flac
from strode.io.audio.wav import Mark, Wave
from strode.io.reader import Reader, ReadOptions, parsing
from strode.io.writer import DeviceWriter, EvenRecording, Repaired, Rewriter
from strode.support.extras import require_device_library

KIND = "a WAV or FLAC"
CUT_NOTE = "the file's length is not what its header says, and it was read as far as it goes"
BITS = {"PCM_U8": 8, "PCM_S8": 8, "PCM_16": 16, "PCM_24": 24, "PCM_32": 32, "FLOAT": 32, "DOUBLE": 64}
BITS |= {"ULAW": 8, "ALAW": 8}
"""Of the sample types that store each sample by itself."""
FLOATS = ("FLOAT", "DOUBLE")
PCM_TAG, FLOAT_TAG = 1, 3
MOST_FLAC_CHANNELS, MOST_FLAC_RATE, MOST_FLAC_FRAMES = 8, 655_350, 2**36
MOST_RATE_ROUNDING = 1e-3
PLAIN_CHUNKS = (b"fmt ", b"fact", b"data", b"ds64", b"cue ", b"PEAK", b"JUNK")
TAGS = "the tags and timecode"
"""A key of `Header.details`."""


class _Sound:
    """A file's samples, as far as they can be read."""

    def __init__(self, path: Path) -> None:
        require_device_library("WAV and FLAC files", "soundfile")
        import soundfile

        self.path = path.absolute()
        with parsing(path, KIND):
            self.info = info = soundfile.info(path)
            self.wave = Wave.read(path) if info.subtype in BITS else None
            self.frames, self.is_cut = info.frames, is_cut_short(info.extra_info)
            if self.wave:
                self.frames = len(self.wave.data) // self.frame_bytes
                self.is_cut = self.is_cut or (not self.wave.is_as_stated and self.frames != info.frames)
            elif info.format == "FLAC" and not self._has(info.frames - 1):
                self.frames = bisect_left(
                    range(min(info.frames, MOST_FLAC_FRAMES)), True, key=lambda n: not self._has(n)
                )
                self.is_cut = True

    @property
    def frame_bytes(self) -> int:
        return int(self.info.channels * BITS[self.info.subtype] // 8)

    def read(self, start: int, stop: int) -> Floats:
        with parsing(self.path, KIND):
            block = self._read(start, stop) if stop > start else np.zeros((0, self.info.channels))
            if len(block) < stop - start:
                raise EOFError("it is shorter than its header says")
            return block

    def stored(self) -> Iterator[bytes]:
        for span in spans(0, self.frames, BLOCK_CELLS // self.info.channels):
            yield self._bytes(*span)

    def _bytes(self, start: int, stop: int) -> bytes:
        assert self.wave
        offset = self.wave.data.start + start * self.frame_bytes
        return np.fromfile(self.path, np.uint8, (stop - start) * self.frame_bytes, offset=offset).tobytes()

    def _read(self, start: int, stop: int) -> Floats:
        import soundfile

        if self.wave:
            layout = {name: getattr(self.info, name) for name in ("samplerate", "channels", "subtype")}
            content = io.BytesIO(self._bytes(start, stop))
            return np.asarray(soundfile.read(content, always_2d=True, format="RAW", endian="LITTLE", **layout)[0])

        class Unseeking(soundfile.SoundFile):  # type: ignore[misc]
            """soundfile seeks after each read, which fails after the last sample of a file that was cut short."""

            def seekable(self) -> bool:
                return False

        with Unseeking(self.path) as file:
            file.seek(start)
            return np.asarray(file.read(stop - start, always_2d=True))

    def _has(self, frame: int) -> bool:
        import soundfile

        try:
            return len(self._read(frame, frame + 1)) == 1
        except soundfile.LibsndfileError:
            return False


class AudioReader(Reader):
    endings = (".wav", ".flac")

    def read(self, path: Path, options: ReadOptions) -> Stream:
        sound = _Sound(path)
        names = [f"ch{place}" for place in range(1, sound.info.channels + 1)]
        chunks = sound.wave.chunks if sound.wave else []
        has_tags = any(name not in PLAIN_CHUNKS and not content.startswith(b"adtl") for name, content in chunks)
        has_tags |= sound.info.format == "FLAC" and flac.has_tags(path)
        header = Header(None, {name: {} for name in names}, sound.info.subtype, {TAGS: path} if has_tags else {})
        table = Table.in_blocks(names, sound.frames, sound.read)
        stream = Stream(table, rate=float(sound.info.samplerate), notes=(CUT_NOTE,) * sound.is_cut, header=header)
        if not (sound.wave and sound.frames and (marks := sound.wave.marks())):
            return stream
        ends = [0, sound.frames - 1]
        return annotated(stream, "annotations", pd.Series(ends, ends), *zip(*marks, strict=True))


def is_cut_short(log: str) -> bool:
    """libsndfile reads what there is, and only logs the size that the samples should have had."""
    sizes = re.search(r"^ *(?:data|SSND|Data Size|riff|Riff size) *: ([0-9]+) \(should be ([0-9]+)\)", log, re.M)
    # A recorder that streams its output states the largest size, since it cannot know the real one.
    short = sizes is not None and int(sizes[2]) < int(sizes[1]) < 2**31 - 2**16
    return short or "lacks an end-of-stream bit" in log


class AudioWriter(DeviceWriter, Rewriter):
    endings = AudioReader.endings

    def limits(self, recording: EvenRecording, path: Path) -> list[str]:
        channels, rate, annotations, header, _ = recording
        kind, subtype = path.suffix[1:].upper(), _subtype(recording, path)
        if abs(round(rate) / rate - 1) > MOST_RATE_ROUNDING:
            raise StrodeError(f"{kind} needs a whole number of hertz, and the rate is {rate:.6g}; give --to-rate")
        notes = [f"{kind} states the rate of {rate:.7g} Hz as {round(rate)}"] * (f"{rate:.7g}" != f"{round(rate):.7g}")
        if any(not re.fullmatch("ch[0-9]+", name) for name in channels.names):
            notes.append(f"{kind} has no names or units for its channels, which are {listed(channels.names)}")
        notes += [f"{kind} has no place for the time of the start"] * bool(header.start)
        if kind == "WAV":
            return notes
        if len(channels.names) > MOST_FLAC_CHANNELS or rate > MOST_FLAC_RATE:
            raise StrodeError(f"FLAC holds up to {MOST_FLAC_CHANNELS} channels at {MOST_FLAC_RATE:,} Hz; write .wav")
        # Integers of no more bits come through exactly, and only what was invented can overshoot them.
        fits = BITS.get(header.sample_type or "", 64) <= BITS[subtype]
        rounded = [name for name in channels.names if not (fits and name in header.channels)]
        for name in rounded:
            if (peak := channels.extents[name].peak) > 1:
                raise StrodeError(f"FLAC holds only values from -1 to 1, and {name!r} reaches {peak:.4g}; write .wav")
            channels.check_step(name, 2.0 ** (1 - BITS[subtype]), kind, "write .wav")
        notes += [f"values are rounded to {BITS[subtype]} bits in {listed(rounded)}"] * bool(rounded)
        return notes + ["FLAC has no place for markers, nor to mark lost samples"] * bool(len(annotations))

    def write(self, recording: EvenRecording, path: Path) -> None:
        """In the input's own sample type where it has one. Otherwise WAV holds the values as they are, in 64 bits."""
        channels, subtype = recording.channels, _subtype(recording, path)
        marks = [
            Mark(round(onset * recording.rate), round(duration * recording.rate), text)
            for onset, duration, text in recording.annotations.itertuples(index=False)
        ]
        rate, width = round(recording.rate), len(channels.names)
        if path.suffix.lower() == ".flac":
            _write_flac(path, rate, width, subtype, channels.blocks())
        else:
            wave = _plain_wave(rate, width, subtype).with_marks(marks)
            wave.write(path, channels.rows, width * BITS[subtype] // 8, _encoded(channels.blocks(), subtype))

    def rewrite(self, source: Path, repaired: Mapping[str, Repaired], path: Path) -> list[str]:
        sound, result = _Sound(source), next(iter(repaired.values()), None)
        info, wave = sound.info, sound.wave
        if result is None and not sound.is_cut:
            shutil.copyfile(source, path)
            return []
        if result is None and wave:
            wave.write(path, sound.frames, sound.frame_bytes, sound.stored())
            return []
        result = result or Repaired.unchanged(AudioReader().read(source, ReadOptions()))

        def move(samples: Floats) -> Floats:
            inside = samples.clip(0, sound.frames - 1)
            return np.asarray(samples + result.places(inside) - inside)

        blocks = result.values(info.channels)
        if path.suffix.lower() == ".flac" and info.format == "FLAC":
            _write_flac(frames := path.with_suffix(".frames"), info.samplerate, info.channels, info.subtype, blocks)
            with frames.open("rb") as encoded:
                flac.join(source, encoded, move, path)
            frames.unlink()
            return ["FLAC has no place to mark losses, and --events lists them"] * bool(len(result.marks))
        if path.suffix.lower() == ".flac":
            raise StrodeError(f"{source} is named as FLAC, and is {info.format}; give it its proper ending")
        subtype = info.subtype if wave else "DOUBLE"
        kept = wave.moved(move) if wave else _plain_wave(info.samplerate, info.channels, subtype)
        marks = result.marks[["start", "stop", "text"]].itertuples(index=False)
        kept = kept.with_marks([Mark(round(start), round(stop - start), text) for start, stop, text in marks])
        kept.write(path, result.rows, info.channels * BITS[subtype] // 8, _encoded(blocks, subtype))
        return [] if wave else [f"this kind of WAV ({info.subtype_info}) is written as floats, without its tags"]


def _subtype(recording: EvenRecording, path: Path) -> str:
    require_device_library("WAV and FLAC files", "soundfile")
    header, names = recording.header, recording.channels.names
    stated = header.sample_type if all(name in header.channels for name in names) else None
    if path.suffix.lower() == ".flac":
        return "PCM_24" if BITS.get(stated or "", 24) > 16 else "PCM_16"
    return stated if stated in ("PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT") else "DOUBLE"


def _plain_wave(rate: int, channels: int, subtype: str) -> Wave:
    frame_bytes = channels * BITS[subtype] // 8
    tag = FLOAT_TAG if subtype in FLOATS else PCM_TAG
    try:
        layout = struct.pack("<HHIIHH", tag, channels, rate, rate * frame_bytes, frame_bytes, BITS[subtype])
    except struct.error as error:
        raise StrodeError(f"WAV cannot hold {channels:,} channels at {rate:,} Hz; write .parquet") from error
    # Any type but integers states that its format has no extension, and its length in frames.
    chunks = [(b"fmt ", layout)] if tag == PCM_TAG else [(b"fmt ", layout + bytes(2)), (b"fact", bytes(4))]
    return Wave(b"RIFF", [*chunks, (b"data", b"")])


def _encoded(blocks: Iterable[Floats], subtype: str) -> Iterator[bytes]:
    import soundfile

    for values in blocks:
        soundfile.write(content := io.BytesIO(), _samples(values, subtype), 1, subtype, "LITTLE", "RAW")
        yield content.getvalue()


def _write_flac(path: Path, rate: int, channels: int, subtype: str, blocks: Iterable[Floats]) -> None:
    import soundfile

    try:
        with soundfile.SoundFile(path, "w", rate, channels, subtype, format="FLAC") as file:
            written = sum(file.write(_samples(values, subtype)) or len(values) for values in blocks)
        # libsndfile does not report a disk that fills up while it flushes the last frames.
        if _Sound(path).frames != written:
            raise OSError("its end could not be written")
    except soundfile.LibsndfileError as error:
        raise OSError(error.error_string) from error


def _samples(values: Floats, subtype: str) -> NDArray[Any]:
    """libsndfile scales floats by another factor when it writes than when it reads."""
    if subtype in FLOATS:
        return values
    if not subtype.startswith("PCM"):
        return np.asarray((values * 2**15).round().clip(1 - 2**15, 2**15 - 1), np.int16)
    levels = 2 ** (BITS[subtype] - 1)
    return np.asarray((values * levels).round().clip(-levels, levels - 1) * (2**31 // levels), np.int32)
