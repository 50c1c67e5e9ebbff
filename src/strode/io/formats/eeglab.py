"""EEGLAB's datasets, with their samples inside or in an .fdt file. MNE reads them."""

from contextlib import AbstractContextManager
from dataclasses import replace
from pathlib import Path

import numpy as np

from strode.data import Stream
from strode.data.recording import counted
from strode.errors import StrodeError
from strode.io.companions import Links, sibling
from strode.io.formats.fif import raw_stream
from strode.io.reader import CUT_SHORT, Reader, ReadOptions, parsing
from strode.support.extras import require_extra

SAMPLE_BYTES = 4


class EeglabReader(Reader):
    endings = (".set",)

    def read(self, path: Path, options: ReadOptions) -> Stream:
        require_extra("mne", "EEGLAB files need", "mne", "pymatreader")
        import mne

        links = Links(path, {f"{path.stem}.fdt": sibling(path, f"{path.stem}.fdt")})

        def guard(_kept_alive: Links = links) -> AbstractContextManager[None]:
            return parsing(path, "an EEGLAB")

        with guard():
            try:
                raw = mne.io.read_raw_eeglab(links.path, verbose="error")
            except FileNotFoundError as error:
                raise StrodeError(f"{path} needs its samples, {path.stem}.fdt, in the same folder") from error
            except TypeError as error:
                if "number of trials" not in str(error):
                    raise
                raise StrodeError(f"{path} is cut into epochs; give the continuous dataset") from error
            notes = []
            data_file = Path(raw.filenames[0])
            stored_rows = data_file.stat().st_size // (SAMPLE_BYTES * len(raw.ch_names))
            if data_file.suffix == ".fdt" and stored_rows < raw.n_times:
                raw.crop(tmax=(stored_rows - 1) / raw.info["sfreq"], verbose="error")
                notes.append(CUT_SHORT)
            # An event with no duration comes with NaN.
            raw.annotations.duration = np.nan_to_num(raw.annotations.duration)
            if boundaries := [*raw.annotations.description].count("boundary"):
                notes.append(f"EEGLAB marks {counted(boundaries, 'boundary event')}, where data was removed or joined")
            stream = raw_stream(raw, guard)
        return replace(stream, notes=(*stream.notes, *notes))
