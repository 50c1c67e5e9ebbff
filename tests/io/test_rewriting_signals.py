"""EDF, BDF, FIF, WAV and FLAC are written back whole, and are opened here with other libraries than wrote them."""

import datetime
import gzip
import struct
from pathlib import Path

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
import soundfile
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

import strode
from strode.data.table import spans
from strode.io.audio.wav import Wave
from strode.io.edf import records
from strode.io.registry import writer_for
from strode.io.writer import Repaired, RepairedBlock

ROWS, RATE = 640, 64
SEEDED = settings(max_examples=5, phases=[Phase.generate], suppress_health_check=[HealthCheck.function_scoped_fixture])
LOSSES = st.dictionaries(st.integers(1, ROWS - 1), st.integers(1, 90), min_size=1, max_size=4)
"""How many samples were lost before each of some rows."""
SEEDS = st.integers(0, 999)


@pytest.fixture(autouse=True)
def with_small_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(records, "BLOCK_BYTES", 1000)
    with mne.use_log_level("error"):
        yield


def rewritten(source, losses=None, stream=None):
    """The output's path, and the output row of each real one. Lost rows are filled with far too much."""
    session, output = strode.open(source), Path(f"out-{source}")
    name = next(iter(session)) if stream is None else stream
    cells, lost = session[name].cells(), pd.Series(losses or {}, dtype=int).sort_index()
    real = np.arange(len(cells)) + lost.reindex(cells.index, fill_value=0).cumsum().to_numpy()
    sources = pd.Series(cells.index, real).reindex(range(real[-1] + 1), fill_value=-1).to_numpy()
    filled = cells.select_dtypes("number").reindex(sources, fill_value=1e9)
    marks = pd.DataFrame({"start": real[lost.index] - lost.to_numpy(), "stop": real[lost.index], "text": "BAD_loss"})

    def blocks():
        for start, stop in spans(0, len(sources), 151):
            yield RepairedBlock(sources[start:stop], filled[start:stop], np.arange(start, stop) / RATE)

    repaired = Repaired(session[name], len(sources), RATE, blocks, lambda at: np.interp(at, cells.index, real), marks)
    writer_for(output).rewrite(Path(source), {} if losses is None else {name: repaired}, output)
    return output, real


def save_edf(name, seed=0, notes=((2.0, 5.5, "Sleep stage W"), (4.25, None, "tönen")), **header):
    """Two rates, of which one has a negative gain, and one some samples beyond its stated range."""
    is_bdf, rng = name.lower().endswith("bdf"), np.random.default_rng(seed)
    file, signal, most = (edfio.Bdf, edfio.BdfSignal, 2**23) if is_bdf else (edfio.Edf, edfio.EdfSignal, 2**15)
    signals = [
        signal.from_digital(
            rng.integers(-most, most, ROWS * rate // RATE).astype(np.int32 if is_bdf else np.int16),
            rate,
            label=label,
            physical_dimension="uV",
            physical_range=(-187.5, 312.25),
            digital_range=(-most, most - 1),
            transducer_type="AgAgCl",
        )
        for label, rate in (("EEG Fz", RATE), ("Resp", 16), ("EOG left", RATE))
    ]
    notes = notes and [edfio.EdfAnnotation(*note) for note in notes]
    file(signals, annotations=notes, patient=edfio.Patient(code="S017"), **header).write(name)
    content = Path(name).read_bytes().replace(b"-187.5  ", b"400     ", 1)
    Path(name).write_bytes(content.replace(str(most - 1).ljust(8).encode(), b"999     ", 1))
    return read_edf(name)


def read_edf(path):
    return (edfio.read_bdf if str(path).lower().endswith("bdf") else edfio.read_edf)(Path(path).read_bytes())


@pytest.mark.parametrize("name", ["in.edf", "in.BDF"])
@SEEDED
@given(SEEDS, LOSSES)
def test_edf_keeps_every_digital_value_and_its_rates_in_step(name, seed, losses):
    before = save_edf(name, seed, starttime=datetime.time(22, 41, 5, 250_000))
    assert rewritten(name)[0].read_bytes() == Path(name).read_bytes()
    same = read_edf(rewritten(name, {})[0])
    assert (same.annotations, same.duration) == (before.annotations, before.duration)
    output, real = rewritten(name, losses)
    after = read_edf(output)
    slow = np.arange(ROWS // 4) + ((real - np.arange(ROWS))[::4] / 4).round().astype(int)
    for old, new, rows in zip(before.signals, after.signals, (real, slow, real), strict=True):
        np.testing.assert_array_equal(new.digital[rows], old.digital)
        for field in ("label", "sampling_frequency", "transducer_type", "physical_range", "digital_range"):
            assert getattr(new, field) == getattr(old, field)
    assert (after.patient.code, after.starttime) == ("S017", before.starttime)
    notes = {text: (onset * RATE, (onset + (length or 0)) * RATE) for onset, length, text in after.annotations}
    assert (notes["Sleep stage W"], notes["tönen"][0]) == ((real[128], real[480]), real[272])
    assert sum(note.duration for note in after.annotations if note.text == "BAD_loss") * RATE == sum(losses.values())
    assert notes.get("BAD_padding", [after.duration * RATE])[0] == real[-1] + 1


def test_a_loss_in_the_slow_rate_moves_the_quick_one():
    before = save_edf("in.edf")
    after = read_edf(rewritten("in.edf", {40: 16}, "16Hz")[0])
    np.testing.assert_array_equal(np.delete(after.signals[2].digital, np.s_[160:224]), before.signals[2].digital)


@pytest.mark.parametrize(("subject", "reserved"), [(b"S017 X X X", "EDF+C"), (b"Jane, bed4", "")])
def test_a_plain_edf_gains_marks_and_keeps_its_subject(subject, reserved):
    save_edf("in.edf", notes=None)
    Path("in.edf").write_bytes(Path("in.edf").read_bytes().replace(b"S017 X X X", subject))
    output, _ = rewritten("in.edf", {64: 64})
    assert (read_edf(output).reserved, read_edf(output).local_patient_identification) == (reserved, subject.decode())
    assert [(note["onset"], note["description"]) for note in mne.io.read_raw(output).annotations] == [(1, "BAD_loss")]


def test_a_pause_that_is_not_filled_keeps_an_edf_discontinuous():
    save_edf("in.edf", notes=[(0, None, "a text that makes room"), (1, 15.3, "into the gap"), (29.5, None, "late")])
    content = Path("in.edf").read_bytes().replace(b"EDF+C", b"EDF+D")
    Path("in.edf").write_bytes(content.replace(b"+9\x14\x14\0+29.5\x14late\x14\0", b"+29\x14\x14\0+29.5\x14late\x14"))
    output, _ = rewritten("in.edf", {64: 64})
    assert read_edf(output).reserved == "EDF+D" and read_edf(output).annotations[-1] == (30.5, None, "late")
    assert strode.open(output)["64Hz"].read().time[::RATE].tolist() == [*range(10), 30]
    output, _ = rewritten("in.edf", {576: 20 * RATE})
    assert read_edf(output).reserved == "EDF+C" and read_edf(output).annotations[-1] == (29.5, None, "late")
    assert read_edf(output).annotations[1] == (1, 15.3, "into the gap")
    with pytest.raises(strode.StrodeError, match="pause inside a record"):
        rewritten("in.edf", {64: 3})


def test_an_annotation_may_have_several_lines():
    save_edf("in.edf", notes=[(1, None, "two\nlines")])
    assert strode.open(rewritten("in.edf", {9: 4})[0])["64Hz"].cells().annotations[68] == "two\nlines"


def save_fif(name, seed=0, kind="single", is_dated=True):
    info = mne.create_info(["TP9", "AF7", "STI"], RATE, ["eeg", "eeg", "stim"])
    for channel in info["chs"][:2]:
        channel["cal"] = 1.1e-7
    values = np.random.default_rng(seed).uniform(-3e4, 3e4, (3, ROWS)) * [[1.1e-7], [1.1e-7], [0]]
    raw = mne.io.RawArray(values, info, first_samp=7040).set_eeg_reference(projection=True)
    raw.set_montage(mne.channels.make_dig_montage({"TP9": [0.1, 0, 0], "AF7": [0, 0.1, 0]}, coord_frame="head"))
    raw.set_meas_date(1e9 if is_dated else None).info["bads"] = ["AF7"]
    raw.set_annotations(mne.Annotations([3.0], [2.5], ["blink"], ch_names=[["AF7"]])).save(
        name, fmt=kind, overwrite=True
    )
    return mne.io.read_raw(name, preload=True)


@pytest.mark.parametrize(
    ("name", "kind", "is_dated"), [("in.fif", "single", True), ("in.fif", "short", False), ("in.fif.gz", "int", True)]
)
@settings(SEEDED, max_examples=3)
@given(SEEDS, LOSSES)
def test_fif_keeps_its_samples_info_and_annotations(name, kind, is_dated, seed, losses):
    before = save_fif(name, seed, kind, is_dated)
    assert rewritten(name)[0].read_bytes() == Path(name).read_bytes()
    output, real = rewritten(name, losses)
    after = mne.io.read_raw(output)
    np.testing.assert_array_equal(after.get_data()[:, real], before.get_data())
    assert (after.first_samp, after.orig_format, after.n_times) == (7040, kind, real[-1] + 1)
    for key in ("chs", "dig", "projs", "bads", "meas_date"):
        assert not mne.utils.object_diff(after.info[key], before.info[key])
    (blink,) = (note for note in after.annotations if note["description"] == "blink")
    assert (blink["onset"] * RATE - 7040, blink["duration"] * RATE) == (real[192], real[352] - real[192])
    assert blink["ch_names"] == ("AF7",) and len(after.annotations) == 1 + len(losses)
    assert after.annotations.onset[after.annotations.description == "BAD_loss"][0] * RATE == 7040 + min(losses)


def chunk(name, content):
    return name + struct.pack("<I", len(content)) + content + bytes(len(content) % 2)


def save_sound(name, subtype, seed=0, **options):
    soundfile.write(name, np.random.default_rng(seed).uniform(-1, 1, (ROWS, 3)), 8000, subtype, **options)
    return soundfile.read(name)[0]


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "PCM_32", "FLOAT", "ULAW"])
@SEEDED
@given(SEEDS, LOSSES)
def test_wav_keeps_its_samples_and_chunks_and_moves_its_marks(subtype, seed, losses):
    before = save_sound("in.wav", subtype, seed)
    kept = [chunk(b"bext", b"Take 3".ljust(603, b"\0")), chunk(b"LIST", b"INFO" + chunk(b"INAM", b"Owls\0"))]
    point = "<SYNC_POINT_TYPE>RELATIVE</SYNC_POINT_TYPE><SYNC_POINT_LOW>{}</SYNC_POINT_LOW>"
    region = chunk(b"labl", b"\1\0\0\0hoot\0") + chunk(b"ltxt", struct.pack("<II4s8x", 1, 200, b"rgn "))
    timed = chunk(b"cue ", struct.pack("<III4sIII", 1, 1, 300, b"data", 0, 0, 300)) + chunk(b"LIST", b"adtl" + region)
    timed += chunk(b"iXML", point.format(400).encode()) + chunk(b"smpl", struct.pack("<28xI12xII8x", 1, 100, 600))
    Path("in.wav").write_bytes(chunk(b"RIFF", b"WAVE" + kept[0] + Path("in.wav").read_bytes()[12:] + kept[1] + timed))
    assert rewritten("in.wav")[0].read_bytes() == Path("in.wav").read_bytes()
    output, real = rewritten("in.wav", losses)
    np.testing.assert_array_equal(soundfile.read(output)[0][real], before)
    assert (soundfile.info(output).subtype, soundfile.info(output).frames) == (subtype, real[-1] + 1)
    moved = [point.format(real[400]).encode(), struct.pack("<II", real[100], real[600])]
    assert all(part in output.read_bytes() for part in kept + moved)
    assert f"Count : {1 + len(losses)}" in soundfile.info(output).extra_info
    lost = [(real[row] - count, count, "BAD_loss") for row, count in sorted(losses.items())]
    assert Wave.read(output).marks() == [(real[300], real[500] - real[300], "hoot"), *lost]


@pytest.mark.parametrize(("subtype", "options"), [("PCM_24", {"format": "RF64"}), ("PCM_16", {"endian": "BIG"})])
def test_other_kinds_of_wav_keep_their_samples(subtype, options):
    before = save_sound("in.wav", subtype, **options)
    output, real = rewritten("in.wav", {5: 3})
    np.testing.assert_array_equal(soundfile.read(output)[0][real], before)
    assert soundfile.info(output).format == options.get("format", "WAV")


@pytest.mark.parametrize("subtype", ["PCM_S8", "PCM_16", "PCM_24"])
@SEEDED
@given(SEEDS, LOSSES)
def test_flac_keeps_its_samples_and_tags_and_moves_its_tracks(subtype, seed, losses):
    def sheet(first, index, end):
        content = struct.pack(">395xBQB26xBQB3xQB27x", 2, first, 1, 1, index - first, 1, end, 255)
        return b"\5" + len(content).to_bytes(3) + content

    with soundfile.SoundFile("in.flac", "w", 8000, 2, subtype) as file:
        file.title = "Owls"
        file.write(np.random.default_rng(seed).uniform(-1, 1, (ROWS, 2)))
    content = Path("in.flac").read_bytes()
    Path("in.flac").write_bytes(content[:42] + sheet(100, 300, ROWS) + content[42:])
    assert rewritten("in.flac")[0].read_bytes() == Path("in.flac").read_bytes()
    output, real = rewritten("in.flac", losses)
    np.testing.assert_array_equal(soundfile.read(output)[0][real], soundfile.read("in.flac")[0])
    with soundfile.SoundFile(output) as file:
        assert (file.title, file.subtype, file.frames) == ("Owls", subtype, real[-1] + 1)
    assert sheet(real[100], real[300], real[-1] + 1) in output.read_bytes()


@pytest.mark.parametrize("name", ["in.edf", "in.wav", "in.FLAC", "in.FIF", "in.FIF.GZ"])
def test_a_file_cut_short_gives_what_it_has_and_is_mended(name):
    values = np.random.default_rng(0).uniform(-1, 1, (20_000, 2))
    if "FIF" in name:
        mne.io.RawArray(values.T, mne.create_info(2, 1000)).save("raw.fif")
        Path(name).write_bytes((gzip.compress if "GZ" in name else bytes)(Path("raw.fif").read_bytes()))
    elif "edf" in name:
        edfio.Edf([edfio.EdfSignal(values[:, 0], 1000)]).write(name)
    else:
        soundfile.write(name, values, 1000)
    whole, content = strode.open(name).only(), Path(name).read_bytes()
    expected = whole.read()
    assert whole.notes == () and whole.rows == len(values)
    for end in np.random.default_rng(0).integers(len(content) // 2, len(content) - 99, 3):
        Path(name).write_bytes(content[:end])
        cut, mended = strode.open(name).only(), strode.open(rewritten(name)[0]).only()
        assert len(cut.notes) == 1 and mended.notes == () and -4500 < cut.rows - end / len(content) * len(values) < 99
        for stream in (cut, mended):
            pd.testing.assert_frame_equal(stream.read(), expected[: cut.rows], check_exact=True)


@pytest.mark.parametrize(("name", "length"), [("in.wav", slice(40, 44)), ("in.flac", slice(22, 26))])
def test_a_recorder_may_never_have_written_the_length(name, length):
    before, content = save_sound(name, "PCM_16"), bytearray(Path(name).read_bytes())
    content[length] = bytes(4)
    Path(name).write_bytes(content)
    np.testing.assert_array_equal(strode.open(name).only().read(), before)
    np.testing.assert_array_equal(soundfile.read(rewritten(name)[0])[0], before)
    assert len(strode.open(name).only().notes) == 1
