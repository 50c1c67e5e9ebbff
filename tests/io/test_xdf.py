import gzip
import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
import pyxdf
from insertions import any_numbers, inserted, some_ticks

import strode
from strode.io.formats.xdf_chunks import BOUNDARY, FORMATS
from strode.io.formats.xdf_writer import XdfWriter

CHANNELS = "<channel><label>Cz</label><unit>microvolts</unit></channel><channel><type>EOG</type></channel>"


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def chunk(tag, content, key=None):
    body = struct.pack("<H", tag) + (b"" if key is None else struct.pack("<I", key)) + content
    return struct.pack("<BQ", 8, len(body)) + body


def header(key, name, kind, rate):
    fields = f"<name>{name}</name><type>EEG</type><channel_count>2</channel_count><nominal_srate>{rate}</nominal_srate>"
    described = f"<channel_format>{kind}</channel_format><desc><channels>{CHANNELS}</channels></desc>"
    return chunk(2, f"<info>{fields}{described}</info>".encode(), key)


def footer(key, count):
    return chunk(6, f"<info><sample_count>{count}</sample_count><more>kept</more></info>".encode(), key)


def session(ticks, values, kind, reset=np.inf, jump=0):
    """The chunks of 50 Hz EEG whose clock drifts, and jumps at a tick; of markers; and of an empty stream."""

    def clock(tick):
        return 900 + tick / 50 * 1.0002 + jump * (tick >= reset)

    chunks = [chunk(1, b"<info><version>1.0</version></info>"), header(7, "EEG", kind, 50)]
    chunks += [header(1, "cues", "string", 0), header(3, "idle", "int8", 9), chunk(99, b"of a later version")]
    for start in range(0, len(ticks), 10):
        rows = zip(ticks[start : start + 10], values[start : start + 10], strict=True)
        samples = [struct.pack("<Bd", 8, clock(tick)) + row.tobytes() for tick, row in rows]
        chunks.append(chunk(3, bytes([1, len(samples)]) + b"".join(samples), 7))
        for tick in ticks[start : start + 10][[0, -1]]:
            chunks.append(chunk(4, struct.pack("<dd", clock(tick), tick / 50 - clock(tick)), 7))
        chunks += [chunk(3, struct.pack("<BBBd", 1, 1, 8, ticks[start] / 50) + b"\1\2go\1\0", 1), chunk(5, BOUNDARY)]
    return [b"XDF:", *chunks, footer(7, len(ticks))]


def load(path, **options):
    return {one["info"]["name"][0]: one for one in pyxdf.load_xdf(path, dejitter_timestamps=False, **options)[0]}


def rewritten(chunks, ticks, name="out.xdf", **options):
    Path("in.xdf").write_bytes(b"".join(chunks))
    return XdfWriter().rewrite(
        Path("in.xdf"), {"EEG": inserted(strode.open("in.xdf")["EEG"], ticks, **options)}, Path(name)
    )


@pytest.mark.parametrize(("seed", "kind"), [*enumerate(FORMATS)])
def test_a_sound_file_comes_back_equal_and_a_lossy_one_keeps_every_real_cell(seed, kind):
    rng = np.random.default_rng(seed)
    ticks = some_ticks(rng, rng.integers(100, 300))
    values = any_numbers(rng, (len(ticks), 2), FORMATS[kind])
    chunks = session(ticks, values, kind)
    rewritten(chunks, ticks)
    given, got = (load(path, synchronize_clocks=False) for path in ("in.xdf", "out.xdf"))
    assert got["EEG"]["time_series"][ticks].tobytes() == values.tobytes()
    np.testing.assert_array_equal(got["EEG"]["time_stamps"][ticks], given["EEG"]["time_stamps"])
    np.testing.assert_allclose(np.diff(got["EEG"]["time_stamps"]), 1.0002 / 50, atol=1e-9)
    assert got["EEG"]["footer"]["info"] == {"sample_count": [str(ticks[-1] + 1)], "more": ["kept"]}
    gaps = np.flatnonzero(np.diff(ticks) > 1)
    assert got["EEG repairs"]["time_series"] == [[f"BAD_loss {lost}"] for lost in np.diff(ticks)[gaps] - 1]
    np.testing.assert_allclose(got["EEG repairs"]["time_stamps"], (ticks[gaps] + 1) / 50, atol=1e-6)
    written, place = Path("out.xdf").read_bytes(), 0
    for untouched in (one for one in chunks[:-1] if one[9:15] != struct.pack("<HI", 3, 7)):
        place = written.index(untouched, place) + len(untouched)
    XdfWriter().rewrite(Path("in.xdf"), {}, Path("same.XDFZ"))
    assert gzip.decompress(Path("same.XDFZ").read_bytes()) == b"".join(chunks)
    assert strode.open("same.XDFZ")["EEG"].rows == len(ticks)


@pytest.mark.parametrize("jump", [-800, 5000])
def test_inserted_stamps_synchronize_across_a_clock_reset(jump):
    ticks = np.r_[0:50, 53:103, 200:260, 262:302]
    values = np.ones((200, 2), "i2")
    notes = rewritten(session(ticks, values, "int16", reset=200, jump=jump), ticks, empty=["Cz"])
    got = load("out.xdf")["EEG"]
    np.testing.assert_allclose(got["time_stamps"], np.arange(302) / 50, atol=1e-6)
    assert got["time_series"][150].tolist() == [0, 1] and "hold 0" in notes[0]


def test_the_sample_that_betrays_a_false_last_offset_stays_uncounted():
    ticks = np.r_[0:50, 53:104]
    chunks = session(ticks, np.ones((101, 2), "f4"), "float32")
    rewritten([*chunks[:-1], chunk(4, struct.pack("<dd", 9e5, -9e5), 7), footer(7, 100)], ticks[:-1])
    assert len(load("out.xdf", synchronize_clocks=False)["EEG"]["time_stamps"]) == 104
    np.testing.assert_allclose(load("out.xdf")["EEG"]["time_stamps"], np.arange(103) / 50, atol=1e-6)


def test_stamps_that_are_left_out_and_the_channels_are_read_as_pyxdf_reads_them():
    samples = b"".join((struct.pack("<Bd", 8, row) if row % 4 == 1 else b"\0") + bytes([row, 1]) for row in range(9))
    Path("in.xdf").write_bytes(
        b"XDF:" + chunk(1, b"<info/>") + header(1, "EEG", "int8", 8) + 2 * chunk(3, b"\1\x09" + samples, 1)
    )
    stream, expected = strode.open("in.xdf").only(), load("in.xdf")["EEG"]
    np.testing.assert_array_equal(stream.cells(), np.c_[expected["time_stamps"], expected["time_series"]])
    assert stream.header.channels == {"Cz": {"unit": "microvolts", "type": "EEG"}, "ch2": {"unit": "", "type": "EOG"}}


@pytest.mark.parametrize("name", ["cut.xdf", "cut.XDFZ"])
def test_a_file_cut_at_any_byte_gives_its_whole_samples(name):
    values = np.arange(1, 25, dtype="i2").reshape(12, 2)
    chunks = [one for one in session(np.arange(12), values, "int16") if one[9:10] != b"\4"]
    whole, ends = b"".join(chunks), np.cumsum([*map(len, chunks)])
    sample_ends = np.array([whole.index(row.tobytes()) + 4 for row in values])
    for end in range(sample_ends[0], len(whole), 1 if name == "cut.xdf" else 7):
        packer = zlib.compressobj(wbits=31)
        Path(name).write_bytes(
            whole[:end] if name == "cut.xdf" else packer.compress(whole[:end]) + packer.flush(zlib.Z_SYNC_FLUSH)
        )
        stream = strode.open(name).only()
        np.testing.assert_array_equal(stream.cells(columns=["Cz", "ch2"]), values[sample_ends <= end])
        assert any("cut short" in note for note in stream.notes) == (end not in ends or name != "cut.xdf")


def test_reading_takes_up_again_after_damage_and_the_repair_leaves_it_out():
    values = np.arange(80, dtype="f4").reshape(40, 2)
    chunks = session(np.arange(40), values, "float32")
    damaged = [place for place, one in enumerate(chunks) if one[9:15] == struct.pack("<HI", 3, 7)][1]
    chunks[damaged] = chunks[damaged][:60] + bytes(len(chunks[damaged]) - 60)
    rewritten([*chunks, bytes(500)], np.r_[0:10, 20:40])
    np.testing.assert_allclose(load("out.xdf")["EEG"]["time_series"], values, rtol=1e-6)
    assert "damaged" in strode.open("in.xdf")["EEG"].notes[0] and not strode.open("out.xdf")["EEG"].notes
