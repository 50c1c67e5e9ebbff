"""WAV and FLAC. Samples are read as fractions of full scale."""

import re
from pathlib import Path

import numpy as np

from strode.data import Floats, Stream, Table
from strode.data.stream import Header
from strode.errors import StrodeError
from strode.io.reader import Reader, ReadOptions, parsing
from strode.io.recorded import EvenRecording
from strode.support.extras import require_device_library

KIND = "a WAV or FLAC"
MOST_RATE_ROUNDING = 1e-3


class AudioReader(Reader):
    endings = (".wav", ".flac")

    def read(self, path: Path, options: ReadOptions) -> Stream:
        require_device_library("WAV and FLAC files", "soundfile")
        import soundfile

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


def write_audio(recording: EvenRecording, path: Path) -> list[str]:
    """In the input's own sample type where it has one. Otherwise WAV holds the values as they are, in 64 bits."""
    require_device_library("WAV and FLAC files", "soundfile")
    import soundfile

    kind, rate, values = path.suffix[1:].upper(), round(recording.rate), recording.channels.to_numpy(float)
    if abs(rate / recording.rate - 1) > MOST_RATE_ROUNDING:
        raise StrodeError(f"{kind} needs a whole number of hertz, and the rate is {recording.rate:.6g}; give --to-rate")
    subtype = recording.header.sample_type
    if subtype is None or not soundfile.check_format(kind, subtype) or not re.match("PCM|FLOAT|DOUBLE", subtype):
        subtype = "DOUBLE" if kind == "WAV" else "PCM_24"
    if kind == "FLAC" and recording.header.sample_type is None and np.nanmax(np.abs(values)) > 1:
        raise StrodeError("FLAC holds only values from -1 to 1; write .wav")
    samples = np.nan_to_num(values)
    if subtype.startswith("PCM"):
        # libsndfile scales floats by another factor when it writes than when it reads.
        levels = 2 ** (int(re.sub("[^0-9]", "", subtype)) - 1)
        samples = ((samples * levels).round().clip(-levels, levels - 1) * (2**31 // levels)).astype(np.int32)
    try:
        soundfile.write(path, samples, rate, subtype, format=kind)
    except soundfile.LibsndfileError as error:
        raise OSError(error.error_string) from error
    lost = f"{kind} has no annotations, so --events alone lists what was repaired"
    return [lost, *["empty cells are written as 0"] * bool(np.isnan(values).any())]
