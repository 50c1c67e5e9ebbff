"""WAV and FLAC. Samples are read as fractions of full scale."""

import re
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from strode.data import Floats, Stream, Table
from strode.data.stream import Header
from strode.errors import StrodeError
from strode.io.reader import Reader, ReadOptions, parsing
from strode.io.writer import DeviceWriter, EvenRecording
from strode.support.extras import require_device_library

KIND = "a WAV or FLAC"
MOST_WAV_BYTES = 2**32 - 2**16
MOST_RATE_ROUNDING = 1e-3


class AudioReader(Reader):
    endings = (".wav", ".flac")

    def read(self, path: Path, options: ReadOptions) -> Stream:
        require_device_library("WAV and FLAC files", "soundfile")
        import soundfile

        path = path.absolute()

        def samples(start: int, stop: int) -> Floats:
            with parsing(path, KIND):
                block = np.asarray(soundfile.read(path, start=start, stop=stop, always_2d=True)[0])
                if len(block) < stop - start:
                    raise EOFError("it is shorter than its header says")
                return block

        with parsing(path, KIND):
            info = soundfile.info(path)
        table = Table.in_blocks([f"ch{place}" for place in range(1, info.channels + 1)], info.frames, samples)
        notes = ("the file is shorter than its header says, and was read as far as it goes",)
        header = Header(sample_type=info.subtype)
        return Stream(table, rate=float(info.samplerate), notes=notes * is_cut_short(info.extra_info), header=header)


def is_cut_short(log: str) -> bool:
    """libsndfile reads what there is, and only logs the size that the samples should have had."""
    sizes = re.search(r"^ *(?:data|SSND|Data Size|riff|Riff size) *: ([0-9]+) \(should be ([0-9]+)\)", log, re.M)
    # A recorder that streams its output states the largest size, since it cannot know the real one.
    short = sizes is not None and int(sizes[2]) < int(sizes[1]) < 2**31 - 2**16
    return short or "lacks an end-of-stream bit" in log


class AudioWriter(DeviceWriter):
    endings = AudioReader.endings
    has_annotations = False

    def write(self, recording: EvenRecording, path: Path) -> list[str]:
        """In the input's own sample type where it has one. Otherwise WAV holds the values as they are, in 64 bits."""
        require_device_library("WAV and FLAC files", "soundfile")
        import soundfile

        kind = path.suffix[1:].upper()
        rate = round(recording.rate)
        if abs(rate / recording.rate - 1) > MOST_RATE_ROUNDING:
            raise StrodeError(
                f"{kind} needs a whole number of hertz, and the rate is {recording.rate:.6g}; give --to-rate"
            )
        subtype = recording.header.sample_type
        if subtype is None or not soundfile.check_format(kind, subtype) or not re.match("PCM|FLOAT|DOUBLE", subtype):
            subtype = "DOUBLE" if kind == "WAV" else "PCM_24"
        blocks = (block.to_numpy(float) for block in recording.channels)
        first = next(blocks)
        has_empty_cells, written_bytes = False, 0
        try:
            with soundfile.SoundFile(path, "w", rate, first.shape[1], subtype, format=kind) as file:
                for values in chain([first], blocks):
                    if kind == "FLAC" and recording.header.sample_type is None and (np.abs(values) > 1).any():
                        raise StrodeError("FLAC holds only values from -1 to 1; write .wav")
                    written_bytes += values.size * _bits(subtype) // 8
                    if kind == "WAV" and written_bytes > MOST_WAV_BYTES:
                        raise StrodeError("WAV holds at most 4 GB; write .flac or .parquet")
                    has_empty_cells |= bool(np.isnan(values).any())
                    file.write(_samples(np.nan_to_num(values), subtype))
        except soundfile.LibsndfileError as error:
            raise OSError(error.error_string) from error
        lost = f"{kind} has no annotations, so --events alone lists what was repaired"
        return [lost, *["empty cells are written as 0"] * has_empty_cells]


def _bits(subtype: str) -> int:
    return {"FLOAT": 32, "DOUBLE": 64}.get(subtype) or int(re.sub("[^0-9]", "", subtype))


def _samples(values: Floats, subtype: str) -> NDArray[Any]:
    """libsndfile scales floats by another factor when it writes than when it reads."""
    if not subtype.startswith("PCM"):
        return values
    levels = 2 ** (_bits(subtype) - 1)
    return np.asarray((values * levels).round().clip(-levels, levels - 1) * (2**31 // levels), np.int32)
