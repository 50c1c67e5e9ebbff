"""WAV and FLAC. Samples are read as fractions of full scale."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from strode.data import Stream
from strode.data.stream import Header
from strode.errors import StrodeError
from strode.io.limits import check_size
from strode.io.reader import Reader, ReadOptions, parsing
from strode.io.recorded import EvenRecording
from strode.support.extras import require_device_library

MOST_RATE_ROUNDING = 1e-3


class AudioReader(Reader):
    endings = (".wav", ".flac")

    def read(self, path: Path, options: ReadOptions) -> Stream:
        require_device_library("WAV and FLAC files", "soundfile")
        import soundfile

        with parsing(path, "a WAV or FLAC"), soundfile.SoundFile(path) as file:
            check_size(rows=file.frames, unpacked=8 * file.frames * file.channels)
            samples, log = file.read(always_2d=True), file.extra_info
            rate, header = float(file.samplerate), Header(sample_type=file.subtype)
        table = pd.DataFrame(samples, columns=[f"ch{place}" for place in range(1, samples.shape[1] + 1)])
        notes = ("the file is shorter than its header says, and was read as far as it goes",) * is_cut_short(log)
        return Stream(table, rate=rate, notes=notes, header=header)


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
