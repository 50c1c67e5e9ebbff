"""MNE's `Raw`, in memory and as a FIF file."""

import gzip
import shutil
import struct
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import replace
from datetime import UTC
from functools import partial
from io import DEFAULT_BUFFER_SIZE
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import numpy as np
import pandas as pd

from strode.data import Floats, Stream, Table
from strode.data.stream import Header, Roles
from strode.data.table import listed
from strode.io.annotations import annotated
from strode.io.channels import BIOSEMI_STATUS, volts_in
from strode.io.reader import Reader, ReadOptions, parsing
from strode.io.row_queue import RowQueue
from strode.io.writer import DeviceWriter, EvenRecording, Repaired, Rewriter
from strode.support.extras import require_mne

KIND = "a raw FIF"
IN_VOLTS = ("eeg", "ecg", "emg", "eog", "ecog", "seeg", "dbs")
UNITS = {**dict.fromkeys(IN_VOLTS, "V"), "mag": "T", "ref_meg": "T", "grad": "T/m"}
TYPE_WORDS = {"ekg": "ecg", "veog": "eog", "heog": "eog", "trigger": "stim", "markers": "stim", BIOSEMI_STATUS: "stim"}
STATUS_CODES = 2**17
"""As much of BioSemi's status as MNE itself reads: the triggers, and the bit for a new epoch."""
INFO = "the montage, projectors and other measurement info"
"""A key of `Header.details`."""
CUT_NOTE = "the file is cut short, and its whole buffers were read"
TAG = struct.Struct(">iiIi")
"""A tag's kind, type and size, and where the next is: 0 for straight after, and -1 for nowhere."""
INTEGER_TYPES: dict[str, Any] = {"short": np.int16, "int": np.int32}


class FifReader(Reader):
    endings = (".fif", ".fif.gz")

    def read(self, path: Path, options: ReadOptions) -> Stream:
        raw, is_cut = _opened(path)
        with parsing(path, KIND):
            stream = raw_stream(raw, partial(parsing, path, KIND))
        return replace(stream, notes=(CUT_NOTE,) * is_cut + stream.notes)


def _opened(path: Path) -> tuple[Any, bool]:
    """The `Raw`, and whether the file is cut short.

    MNE would unpack a .gz anew for every block, and fails on half a tag, so such files are read from a mended copy.
    """
    require_mne()
    import mne

    read = partial(mne.io.read_raw_fif, allow_maxshield="yes", verbose="error")
    with parsing(path, KIND):
        if not _is_packed(path) and _cut_at(path) is None:
            return read(path), False
        copy = Path(mkdtemp()) / "copy_raw.fif"
        try:
            with (gzip.open if _is_packed(path) else open)(path, "rb") as source, copy.open("wb") as file:
                with suppress(EOFError):
                    shutil.copyfileobj(source, file, DEFAULT_BUFFER_SIZE)
                file.flush()
                file.truncate(end := _cut_at(copy))
            raw = read(copy)
        except BaseException:
            shutil.rmtree(copy.parent)
            raise
    weakref.finalize(raw, shutil.rmtree, copy.parent, ignore_errors=True)
    return raw, end is not None


def _is_packed(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def _cut_at(path: Path) -> int | None:
    """Where the last whole tag ends, unless it says that it is the last."""
    end, file_size = 0, path.stat().st_size
    with path.open("rb", buffering=0) as file:
        while len(head := file.read(TAG.size)) == TAG.size:
            *_, size, following = TAG.unpack(head)
            if following:
                return None
            if end + TAG.size + size > file_size:
                break
            end = file.seek(size, 1)
    return end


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
    channels = {
        name: {"type": kind, "unit": UNITS.get(kind, ""), "bad": name in roles.not_signal}
        for name, kind in kinds.items()
    }
    table = Table.in_blocks([*raw.ch_names], rows, samples)
    stream = Stream(table, rate=rate, roles=roles, header=Header(start, channels, details={INFO: raw.info}))
    # A Raw's annotations count from the start of the acquisition, which a cropped one no longer has.
    onsets = notes.onset - raw.first_time
    clock = pd.Series([0, (rows - 1) / rate], [0, rows - 1])
    return annotated(stream, "annotations", clock, onsets, notes.duration, [*map(str, notes.description)])


def repaired_annotations(raw: Any, repaired: Repaired) -> Any:
    """For `set_annotations` on the repaired `Raw`: its own, moved with their samples, and the repair's marks."""
    rate, notes = raw.info["sfreq"], raw.annotations.copy()
    ends = (np.concatenate([notes.onset, notes.onset + notes.duration]) - raw.first_time) * rate
    inside = ends.clip(0, raw.n_times - 1)
    first, last = (repaired.places(inside) - inside).reshape(2, -1) / rate
    notes.onset += first
    notes.duration += last - first
    marks = repaired.marks
    if len(marks):
        notes.append(raw.first_time + marks.start / rate, (marks.stop - marks.start) / rate, [*marks.text])
    # With no date, MNE gives onsets from the start of the acquisition, but takes them from the first sample.
    notes.onset -= raw.first_time * (notes.orig_time is None)
    return notes


class FifWriter(DeviceWriter, Rewriter):
    endings = FifReader.endings
    details = (INFO,)

    def claims(self, path: Path) -> bool:
        return path.name.lower().endswith(self.endings)

    def limits(self, recording: EvenRecording, path: Path) -> list[str]:
        require_mne()
        channels, described = recording.channels, recording.header.channels
        units = {name: described.get(name, {}).get("unit") or "" for name in channels.names}
        kinds = {name: _kind(name, recording) for name in channels.names}
        unitless = [
            name for name, unit in units.items() if unit and not volts_in(unit) and unit != UNITS.get(kinds[name])
        ]
        stated = {name: (described.get(name, {}).get("type") or "").lower() for name in channels.names}
        untyped = [name for name in channels.names if kinds[name] == "misc" and stated[name] not in ("", "misc")]
        status = [name for name in channels.names if described.get(name, {}).get("type") == BIOSEMI_STATUS]
        notes = {
            "FIF has no place for the units of {}": unitless,
            "the type of {} is written as misc, since MNE does not know it or its unit": untyped,
            "{} keeps its trigger codes, and not the amplifier's flags above them": status,
        }
        return [words.format(listed(names)) for words, names in notes.items() if names]

    def write(self, recording: EvenRecording, path: Path) -> None:
        """Voltages are written in volts, as MNE expects."""
        import mne

        channels, rate, annotations, header, _ = recording
        described = [header.channels.get(name, {}) for name in channels.names]
        scales = [volts_in(facts.get("unit") or "") or 1 for facts in described]
        status = [facts.get("type") == BIOSEMI_STATUS for facts in described]

        def blocks() -> Iterator[Floats]:
            for values in channels.blocks():
                values[:, status] %= STATUS_CODES
                yield values * scales

        with mne.use_log_level("error"):
            info = mne.create_info(channels.names, rate, [_kind(name, recording) for name in channels.names])
            if INFO in header.details and header.details[INFO].ch_names == channels.names:
                # Resampling is the only public way to give an Info another rate.
                rows = 1 + int(header.details[INFO]["sfreq"] / rate)
                info = mne.io.RawArray(np.zeros((len(scales), 2 * rows)), header.details[INFO]).resample(rate).info
            info["bads"] = [name for name, facts in zip(channels.names, described, strict=True) if facts.get("bad")]
            raw = _lazy_raw(info, 0, channels.rows, blocks())
            start = header.start and header.start.replace(tzinfo=header.start.tzinfo or UTC).astimezone(UTC)
            raw.set_meas_date(start)
            raw.set_annotations(mne.Annotations(annotations.onset, annotations.duration, [*annotations.text]))
            _save(raw, path, "double")

    def rewrite(self, source: Path, repaired: Mapping[str, Repaired], path: Path) -> list[str]:
        raw, is_cut = _opened(source)
        if not (repaired or is_cut or len(raw.filenames) > 1 or _is_packed(source) != _is_packed(path)):
            shutil.copyfile(source, path)
            return []
        import mne

        result = next(iter(repaired.values())) if repaired else Repaired.unchanged(raw_stream(raw))
        channels = len(raw.ch_names)
        gains = np.array([channel["cal"] * channel["range"] for channel in raw.info["chs"]])
        # MNE folds each channel's range into floats when it saves them, and 32 bits would round the product.
        is_folded = raw.orig_format == "single" and any(channel["range"] != 1 for channel in raw.info["chs"])
        sample_type = "double" if is_folded else raw.orig_format
        blocks = (_storable(values, gains, sample_type) for values in result.values(channels))
        with mne.use_log_level("error"):
            output = _lazy_raw(raw.info.copy(), raw.first_samp, result.rows, blocks)
            output.buffer_size_sec = raw.buffer_size_sec
            _save(output.set_annotations(repaired_annotations(raw, result)), path, sample_type)
        return []


def _kind(name: str, recording: EvenRecording) -> str:
    """MNE's type for a channel. A voltage that says no more is EEG, as it is to MNE's own readers."""
    import mne

    described = recording.header.channels.get(name, {})
    stated = (described.get("type") or "").lower()
    if name in recording.markers:
        return "stim"
    kind = TYPE_WORDS.get(stated, stated) or "eeg"
    # MNE would take the values for volts, whatever they are in.
    is_unscaled = kind in IN_VOLTS and not volts_in(described.get("unit") or "")
    return kind if kind in mne.io.get_channel_type_constants() and not is_unscaled else "misc"


def _storable(values: Floats, gains: Floats, sample_type: str) -> Floats:
    """MNE truncates to integers, so each value is put a little beyond its level."""
    if sample_type not in INTEGER_TYPES:
        return values
    limits = np.iinfo(INTEGER_TYPES[sample_type])
    levels = (values / gains).round().clip(limits.min, limits.max)
    return np.asarray((levels + np.sign(levels) / 4) * gains)


def _lazy_raw(info: Any, first_sample: int, rows: int, blocks: Iterable[Floats]) -> Any:
    """A `Raw` that can be read once from start to end, which is how MNE saves one."""
    import mne

    queue = RowQueue(blocks)

    class LazyRaw(mne.io.BaseRaw):  # type: ignore[misc]
        # BaseRaw's documentation names this as the method for a subclass to provide.
        def _read_segment_file(self, data: Floats, chosen: Any, file: int, start: int, stop: int, *gains: Any) -> None:
            data[:] = queue.read(start - first_sample, stop - first_sample).T[chosen]

    return LazyRaw(info, first_samps=[first_sample], last_samps=[first_sample + rows - 1])


def _save(raw: Any, path: Path, sample_type: str) -> None:
    """MNE takes endings only in lower case. Past 2 GB it goes on in further files, beside this one."""
    stem = path.name[: path.name.lower().rindex(".fif")]
    name = path.with_name(stem + path.name[len(stem) :].lower())
    raw.save(name, fmt=sample_type, overwrite=True)
    name.replace(path)
