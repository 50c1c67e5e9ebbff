"""However the rows are cut into blocks, reading and writing give what they give for the whole."""

import gzip
import pickle
import subprocess
import sys
import tracemalloc
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import edfio
import h5py
import mne
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import soundfile
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import strode
from strode.data import table
from strode.data.stream import Header
from strode.io import parsed, spool
from strode.io.channels import Channels
from strode.io.edf import records
from strode.io.formats import parquet
from strode.io.registry import writer_for
from strode.io.text import decoding
from strode.io.writer import EvenRecording

ROWS = 1500
SAMPLES = np.random.default_rng(0).integers(-999, 999, (ROWS, 3)) / 1024
CHANNELS = pd.DataFrame(SAMPLES, columns=["ch1", "ch2", "ch3"])
LOG = CHANNELS.assign(
    n=2**60 + np.arange(ROWS),
    late=np.r_[np.ones(ROWS - 2), np.nan, 0.5],
    note=[f'é, "{row}"\nmore' if row % 7 == 3 else "ok" for row in range(ROWS)],
)
EVENTS = {0: "first", 705: "middle", ROWS - 1: "last"}
ANNOTATED = CHANNELS.assign(annotations=[EVENTS.get(row, "") for row in range(ROWS)])
CUTS = st.lists(st.integers(0, ROWS), max_size=6).map(lambda cuts: [*pairwise([0, *sorted(cuts), ROWS])])
SEEDED = settings(max_examples=5, derandomize=True, suppress_health_check=[HealthCheck.function_scoped_fixture])


@pytest.fixture(autouse=True)
def with_small_blocks(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 3002)
    monkeypatch.setattr(spool, "MEMORY_BYTES", 5000)
    monkeypatch.setattr(parsed, "PARSED_ROWS", 410)
    monkeypatch.setattr(parquet, "BATCH_ROWS", 70)
    monkeypatch.setattr(parquet, "KEPT_CELLS", 0)
    monkeypatch.setattr(parquet, "GROUP_ROWS", 600)
    monkeypatch.setattr(table, "BLOCK_CELLS", 1000)
    monkeypatch.setattr(records, "BLOCK_BYTES", 1000)


def saved(name):
    """Writes the file with its own library, and gives what it holds."""
    ending = name.split(".", 1)[1]
    if ending in ("csv", "csv.gz", "tsv"):
        style = {"sep": "\t", "encoding": "utf-16", "lineterminator": "\r\n"} if ending == "tsv" else {}
        LOG.to_csv(name, index=False, float_format="%.12g", **style)
    elif ending == "jsonl":
        LOG.to_json(name, orient="records", lines=True, double_precision=12)
    elif ending == "parquet":
        LOG.to_parquet(name, row_group_size=400)
    elif ending in ("wav", "flac"):
        soundfile.write(name, (SAMPLES * 2**15).astype(np.int16), 100)
        return CHANNELS
    elif ending == "npy":
        np.save(name, SAMPLES.reshape(5, -1, 3))
        return pd.DataFrame({"sequence": np.arange(ROWS) // 300, **{str(n): SAMPLES[:, n] for n in range(3)}})
    elif ending == "h5":
        with h5py.File(name, "w") as file:
            file["ch"], file["n"] = SAMPLES.T, LOG.n
        return LOG.iloc[:, :4]
    elif ending == "fif":
        raw = mne.io.RawArray(SAMPLES.T, mne.create_info([*CHANNELS], 100), verbose="error")
        raw.set_annotations(mne.Annotations([row / 100 for row in EVENTS], 0, [*EVENTS.values()]))
        raw.save(name, verbose="error")
        return ANNOTATED
    else:
        file, signal = (edfio.Edf, edfio.EdfSignal) if ending == "edf" else (edfio.Bdf, edfio.BdfSignal)
        scale = {"physical_range": (-1, 1), "digital_range": (-1024, 1024)}
        signals = [signal(cells.to_numpy(), 100, label=label, **scale) for label, cells in CHANNELS.items()]
        notes = [edfio.EdfAnnotation(row / 100, None, text) for row, text in EVENTS.items()]
        file(signals, annotations=notes, starttime=datetime(2024, 1, 1, 8, 0, 0, 250_000).time()).write(name)
        return ANNOTATED
    return LOG


@pytest.mark.parametrize(
    "ending", ["csv", "csv.gz", "tsv", "jsonl", "parquet", "wav", "flac", "npy", "h5", "fif", "edf", "bdf"]
)
def test_blocks_of_any_size_in_any_order_are_the_whole(ending):
    expected, stream = saved(f"in.{ending}"), strode.open(f"in.{ending}").only()
    assert (stream.rows, stream.columns, stream.notes) == (ROWS, tuple(expected), ())
    whole, cells = stream.read(), stream.cells()
    pd.testing.assert_frame_equal(whole, expected, check_dtype=False, check_exact=True)
    assert all(whole[name].dtype == kind for name, kind in expected.dtypes.items() if kind.kind in "if")

    @SEEDED
    @given(CUTS.flatmap(st.permutations), st.permutations(stream.columns), st.integers(1, 3))
    def check(spans, names, count):
        for start, stop in spans:
            block = stream.read(start, stop, names[:count])
            pd.testing.assert_frame_equal(block, whole[start:stop][names[:count]], check_exact=True)
            pd.testing.assert_frame_equal(stream.cells(start, stop), cells[start:stop], check_exact=True)

    check()
    first = stream.read(0, 9)
    first.iloc[0, 1] = 77
    pd.testing.assert_frame_equal(stream.read(), whole)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(stream)).read(), whole)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_what_comes_late_in_a_text_is_found(encoding, line_end):
    lines = ["Title", "a;b;c", *(f"{row};{row},5;ok" for row in range(ROWS)), "End of log", "12;3" + "\0" * 7000]
    lines[1400:1400] = ["# paused", "a;b;c"]
    lines[-3] = lines[-3].replace("ok", "5 €")
    Path("in.csv").write_bytes(line_end.join(lines).encode(encoding))
    stream = strode.open("in.csv")[""]
    rows = stream.read()
    assert [*rows.a] == [*rows.b - 0.5] == [*range(ROWS)] and rows.c.iloc[-1] == "5 €"
    assert "(3 of them)" in stream.notes[1] and "abruptly" in stream.notes[2]


@pytest.mark.parametrize(
    ("early", "late", "decimal", "expected"),
    [
        ("1", "-2", None, np.array([1, -2])),
        ("1", " 2.5", None, np.array([1, 2.5])),
        ("1", "NA", None, np.array([1, np.nan])),
        ("1,250", "2", "comma", np.array([1.25, 2])),
        ("1,250", "2", "point", np.array([1250, 2])),
        ("1,250", "2", None, None),
        ("0,5", "1.250", None, None),
        ("1", "ERR", None, None),
        ("1", "007", None, None),
        (str(2**53 + 1), "", None, None),
        (str(2**53 + 1), "0.5", None, None),
        ("1", str(2**64), None, None),
    ],
)
def test_the_last_cell_has_a_say_in_the_type_of_the_first(early, late, decimal, expected):
    Path("in.csv").write_text("a;b\n" + f"1;{early}\n" * ROWS + f"1;{late}\n")
    stream = strode.open("in.csv", decimal=decimal)[""]
    ends = [stream.read(0, 1).b, stream.read(-1).b]
    assert [*stream.cells().b[-2:]] == [early, late]
    if expected is None:
        assert [end.item() for end in ends] == [early, late]
    else:
        assert ends[0].dtype == ends[1].dtype == expected.dtype
        np.testing.assert_array_equal(pd.concat(ends), expected)


def test_a_late_fault_is_named_by_its_line():
    Path("in.csv").write_text("a,b\n" + "1.5,2\n" * 2500 + "1,2,3\n")
    with pytest.raises(strode.StrodeError, match="line 2501,"):
        strode.open("in.csv")


def test_a_stream_that_fails_spoils_no_other():
    with h5py.File("in.h5", "w") as file:
        file["good"], file["wide"] = SAMPLES, np.zeros((5000, 5000), np.int8)
    session = strode.open("in.h5")
    with pytest.raises(strode.StrodeError, match="limit of 512"):
        session["wide"]
    assert [*session] == ["good", "wide"] and "wide" in session and session["good"].rows == ROWS
    with pytest.raises(strode.StrodeError, match="no column 'x'; the columns are 'good1'"):
        session["good"].read(columns=["x"])


def test_a_long_text_is_not_held_in_memory(monkeypatch):
    monkeypatch.setattr(decoding, "BLOCK_BYTES", 100_000)
    monkeypatch.setattr(parsed, "PARSED_ROWS", 20_000)
    Path("in.csv.gz").write_bytes(gzip.compress(b"a,b\n" + b"1,2.5\n" * 2_100_000, 1))
    before = pa.total_allocated_bytes()
    tracemalloc.start()
    stream = strode.open("in.csv.gz")[""]
    assert stream.read(2_099_999).to_numpy().tolist() == [[1, 2.5]]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak + pa.total_allocated_bytes() - before < 3_000_000


def test_reading_a_text_imports_no_other_formats_library():
    saved("in.csv")
    libraries = {"python_calamine", "xlsxwriter", "pyarrow.parquet", "edfio", "h5py", "soundfile", "av"}
    libraries |= {"torch", "scipy"}
    code = f"import sys, strode; strode.open('in.csv')[''].read(); print(sys.modules.keys() & {libraries})"
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "set()\n"


TYPED = pd.DataFrame(
    {
        "whole": [*map(str, range(ROWS))],
        "fraction": ["1"] * (ROWS - 1) + ["0.5"],
        "code": ["1"] * (ROWS - 1) + ["007"],
        "long": [str(2**53 + 1)] + ["0.5"] * (ROWS - 1),
        "late": [""] * (ROWS - 1) + ["3"],
        "empty": [""] * ROWS,
    },
    dtype="string",
).assign(kind=pd.Categorical(LOG.note), sparse=pd.Series([""] * (ROWS - 2) + [1, 2.5], dtype=object), x=LOG.late)


@pytest.mark.parametrize("ending", ["csv", "tsv.gz", "parquet", "xlsx"])
def test_tables_written_in_blocks_are_those_written_at_once(ending):
    def written(blocks):
        writer_for(path := Path(f"out.{ending}")).write(iter(blocks), path)
        return strode.open(path)[""].cells()

    whole = written([TYPED])
    assert [*map(str, whole.iloc[-1, :3])] == [str(ROWS - 1), "0.5", "007"] and whole.long[0] == str(2**53 + 1)
    if ending == "parquet":
        kinds = [*map(str, pq.read_schema("out.parquet").types)]
        assert kinds[:6] == ["int64", "double", "large_string", "large_string", "int64", "large_string"]

    @settings(SEEDED, max_examples=3 if ending == "xlsx" else 8)
    @given(CUTS)
    def check(spans):
        pd.testing.assert_frame_equal(written(TYPED[start:stop] for start, stop in spans), whole, check_exact=True)

    check()


def test_parquet_widens_a_type_for_a_later_block():
    blocks = [pd.DataFrame({"x": [1], "y": [None], "z": [1]}), pd.DataFrame({"x": [0.5], "y": [True], "z": ["a"]})]
    writer_for(Path("out.parquet")).write(blocks, Path("out.parquet"))
    assert pq.read_table("out.parquet").to_pydict() == {"x": [1, 0.5], "y": [None, True], "z": ["1", "a"]}


@pytest.mark.parametrize("ending", ["wav", "flac", "bdf", "fif"])
@SEEDED
@given(CUTS)
def test_channels_may_be_written_in_blocks(ending, spans):
    path, notes = Path(f"out.{ending}"), pd.DataFrame({"onset": [], "duration": [], "text": []})
    blocks = Channels(CHANNELS[start:stop] for start, stop in spans)
    writer_for(path).write(EvenRecording(blocks, 100, notes, Header(), ()), path)
    np.testing.assert_allclose(strode.open(path)[""].read(), SAMPLES, atol=1e-6)
