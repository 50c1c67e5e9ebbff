"""MNE's `Raw`, in memory and as a FIF file."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Floats, Stream, Table
from strode.data.stream import Header, Roles
from strode.io.annotations import annotated
from strode.io.reader import Reader, ReadOptions, parsing
from strode.io.writer import DeviceWriter, EvenRecording
from strode.support.extras import require_mne

IN_VOLTS = ("eeg", "ecg", "emg", "eog", "ecog", "seeg", "dbs")
VOLTS = {"v": 1.0, "mv": 1e-3, "millivolts": 1e-3, "uv": 1e-6, "\N{GREEK SMALL LETTER MU}v": 1e-6, "microvolts": 1e-6}


class FifReader(Reader):
    endings = (".fif",)

    def read(self, path: Path, options: ReadOptions) -> Stream:
        require_mne()
        import mne

        guard = partial(parsing, path, "a raw FIF")
        with guard():
            return raw_stream(mne.io.read_raw_fif(path, verbose="error"), guard)


def raw_stream(raw: Any, guard: Callable[[], AbstractContextManager[None]] = nullcontext) -> Stream:
    """Stimulus channels and annotations are markers. Channels marked as bad are no signal."""

    def samples(start: int, stop: int) -> Floats:
        if start == stop:
            return np.zeros((0, len(raw.ch_names)))
        with guard():
            return np.asarray(raw.get_data(start=start, stop=stop, verbose="error").T)

    rate, rows = float(raw.info["sfreq"]), int(raw.n_times)
    kinds, notes = dict(zip(raw.ch_names, raw.get_channel_types(), strict=True)), raw.annotations
    roles = Roles(markers=[name for name, kind in kinds.items() if kind == "stim"], not_signal=raw.info["bads"])
    start = raw.info["meas_date"] and raw.info["meas_date"] + pd.Timedelta(seconds=raw.first_time)
    units = {name: "V" * (kind in IN_VOLTS) for name, kind in kinds.items()}
    channels = {name: {"kind": kinds[name], "unit": units[name], "bad": name in roles.not_signal} for name in kinds}
    table = Table.in_blocks([*raw.ch_names], rows, samples)
    stream = Stream(table, rate=rate, roles=roles, header=Header(start, channels))
    # A Raw's annotations count from the start of the acquisition, which a cropped one no longer has.
    onsets = notes.onset - raw.first_time
    clock = pd.Series([0, (rows - 1) / rate], [0, rows - 1])
    return annotated(stream, "annotations", clock, onsets, notes.duration, [*map(str, notes.description)])


class FifWriter(DeviceWriter):
    endings = FifReader.endings

    def write(self, recording: EvenRecording, path: Path) -> list[str]:
        """Channels in a unit of volts become EEG in volts, as MNE expects."""
        require_mne()
        import mne

        _, rate, annotations, header, markers = recording
        channels = recording.whole()
        names, kinds, scales = [*map(str, channels)], [], []
        for name in names:
            described = header.channels.get(name, {})
            volts = VOLTS.get(described.get("unit", "").casefold())
            kinds.append(described.get("kind") or ("stim" if name in markers else "eeg" if volts else "misc"))
            scales.append(volts if volts and kinds[-1] != "stim" else 1)
        values = channels.to_numpy(float) * scales
        with mne.use_log_level("error"):
            raw = mne.io.RawArray(np.nan_to_num(values).T, mne.create_info(names, rate, kinds))
            raw.info["bads"] = [name for name in names if header.channels.get(name, {}).get("bad")]
            raw.set_meas_date(header.start and header.start.replace(tzinfo=header.start.tzinfo or UTC))
            raw.set_annotations(mne.Annotations(annotations.onset, annotations.duration, [*annotations.text]))
            raw.save(path, fmt="double", overwrite=True)
        return ["empty cells are written as 0"] * bool(np.isnan(values).any())
