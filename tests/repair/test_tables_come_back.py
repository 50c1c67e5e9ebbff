"""A table comes back in its own format, with nothing changed but its time."""

import datetime
import gzip
import re
import zipfile
from decimal import Decimal
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter
from command import strode as command
from hypothesis import given, settings
from hypothesis import strategies as st
from python_calamine import CalamineWorkbook
from recordings import tones, without

from strode.errors import StrodeError
from strode.io.atomic import whole_files

ROWS = 120
START = datetime.datetime(2024, 2, 29, 23, 59)
losses = st.sets(st.integers(10, ROWS - 10), max_size=4).map(sorted)


def run(*words):
    done = command(*words, "--effort", 0)
    assert done.exit_code == 0, done.output
    return done.stdout


@settings(max_examples=12)
@given(
    lost=losses,
    separator=st.sampled_from(",;\t "),
    end=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    ending=st.sampled_from([".csv", ".log", ".txt.gz"]),
    quote=st.sampled_from(["", '"']),
    asides=st.dictionaries(
        st.integers(8, ROWS - 12), st.sampled_from(["", "# café at 5 °C", "Battery low"]), max_size=3
    ),
    verb=st.sampled_from(["resample", "resample", "retime"]),
)
def test_text_keeps_every_line(tmp_path_factory, lost, separator, end, encoding, ending, quote, asides, verb):
    mark, folder = "," if separator == ";" else ".", tmp_path_factory.mktemp("text")
    above = ["# Gerät: Müller", separator.join(["time", "x", "site"]), separator.join(["[s]", "[°C]", "[-]"])]
    rows = [
        separator.join([f"{tick / 4:.2f}".replace(".", mark), f"{x:.3f}".replace(".", mark), f"{quote}02607{quote}"])
        for tick, x in enumerate(tones(np.arange(ROWS))[:, 0])
    ]
    lines = [
        *above,
        *(line for tick, row in enumerate(rows) for line in (asides.get(tick), None if tick in lost else row)),
    ]
    lines = [line for line in lines if line is not None] + ["# end of log"]
    pack, unpack = (gzip.compress, gzip.decompress) if ending.endswith("gz") else (bytes, bytes)
    (folder / f"in{ending}").write_bytes(pack("".join(line + end for line in lines).encode(encoding)))
    run(verb, folder / f"in{ending}", "-o", folder / f"out{ending}")

    written = unpack((folder / f"out{ending}").read_bytes())
    assert written.startswith(above[0].encode(encoding))
    *got, last = written.decode(encoding).split(end)
    added = got[1].count(separator) - 2
    kept = [line.rsplit(separator, added)[0] if line[:1].isdigit() or line is got[1] else line for line in got]
    invented = [line for line in kept if line not in lines]
    assert [line for line in kept if line in lines] == lines and not last
    for line, tick in zip(invented, lost * (verb == "resample"), strict=True):
        time, x, site = line.split(separator)
        assert (time, site) == tuple(rows[tick].split(separator)[::2]) and re.fullmatch(rf"-?[01]\{mark}\d{{3}}", x)
    assert mark == "." or "." not in "".join(got[3:])
    assert command("check", folder / f"out{ending}").exit_code in (0, 3, 4)


def test_logged_events_long_cells_and_short_rows_stay_where_they_were(folder):
    lines = [f"{tick},{x:.3f}" + ",," * (tick != 30) for tick, x in enumerate(tones(np.arange(ROWS))[:, 0])]
    lines[20] += '"two\n\nlines"'
    lines[50:54] = ["49,,Door opened,", lines[50]]
    Path("in.csv").write_text("\n".join(["time_s,x,event,note", *lines]))
    run("resample", "in.csv", "-o", "out.csv")
    got = pd.read_csv("out.csv")
    assert [*got.time_s] == [*range(50), 49, *range(50, ROWS)] and got.event[50] == "Door opened"
    assert got.note[20] == "two\n\nlines" and got.time_est[30] == 30
    assert "without the 1 other line" in run("retime", "in.csv", "-o", "out.parquet")


@settings(max_examples=6)
@given(lost=losses, codec=st.sampled_from(["zstd", "none"]), unit=st.sampled_from(["ms", "ns"]))
def test_parquet_keeps_its_schema_and_cells(tmp_path_factory, lost, codec, unit):
    folder, ticks = tmp_path_factory.mktemp("parquet"), np.arange(ROWS)
    columns = {
        "time": pa.array(pd.date_range(START, periods=ROWS, freq="s", tz="Asia/Tokyo", unit=unit)),
        "x": (1000 * tones(ticks)[:, 0]).astype(np.int16),
        "serial": np.full(ROWS, 2**63 + 1, np.uint64),
        "packet": ((ticks + 200) % 256).astype(np.uint8),
        "price": [Decimal("1.10")] * ROWS,
        "state": pa.array(["rest"] * ROWS).dictionary_encode(),
        "tags": pa.array([["a"]] * ROWS),
        "of_day": pa.array(ticks * 10**9 + 7, pa.time64("ns")),
    }
    whole = pa.table(columns, metadata={"lab": "north"})
    whole = whole.cast(whole.schema.set(1, whole.field("x").with_metadata({"unit": "mV"})))
    pq.write_table(whole.take(np.delete(ticks, lost)), folder / "in.parquet", compression=codec)
    run("resample", folder / "in.parquet", "-o", folder / "out.parquet")
    given, got = pq.read_table(folder / "in.parquet"), pq.read_table(folder / "out.parquet")
    assert got.select([*columns]).take(np.delete(ticks, lost)).equals(given, check_metadata=True)
    assert all(got[name].combine_chunks().equals(whole[name].combine_chunks()) for name in columns if name != "x")
    codecs = {
        pq.read_metadata(folder / name).row_group(0).column(0).compression for name in ("in.parquet", "out.parquet")
    }
    assert len(codecs) == 1


@settings(max_examples=6)
@given(lost=losses, top=st.integers(0, 3), left=st.integers(0, 30), is_mac=st.booleans())
def test_a_workbook_keeps_its_sheets_types_and_formulas(tmp_path_factory, lost, top, left, is_mac):
    folder, ticks = tmp_path_factory.mktemp("book"), np.delete(np.arange(ROWS), lost)
    rows = [
        [START + datetime.timedelta(seconds=int(t)), x, "02607", True]
        for t, x in enumerate(tones(np.arange(ROWS))[:, 0].round(4))
    ]
    with xlsxwriter.Workbook(
        folder / "in.xlsx", {"date_1904": is_mac, "default_date_format": "d.m.yy hh:mm:ss"}
    ) as book:
        notes, sheet = book.add_worksheet("Notes"), book.add_worksheet("The log")
        sheet.write(top, left, "Trial <3>")
        for row, cells in enumerate([["time", "x", "site", "ok"], *(rows[tick] for tick in ticks)], top + 1):
            sheet.write_row(row, left, cells)
        notes.write_formula("A1", f"=SUM('The log'!A{top + 3}:A{top + 2 + len(ticks)})+A200", value=5)
    run("resample", folder / "in.xlsx", "-o", folder / "out.xlsx")
    book = CalamineWorkbook.from_path(folder / "out.xlsx")
    title, names, *got = book.get_sheet_by_name("The log").to_python()
    assert book.sheet_names == ["Notes", "The log"] and book.get_sheet_by_index(1).start == (top, left)
    assert title[0] == "Trial <3>" and names[:6] == ["time", "x", "site", "ok", "time_est", "invented"]
    assert [pd.Timestamp(row[0]) for row in got] == [row[0] for row in rows]
    assert [got[tick][1] for tick in ticks] == [rows[tick][1] for tick in ticks]
    assert [row[2:4] + row[5:6] for row in got] == [["02607", True, tick in lost] for tick in range(ROWS)]
    with zipfile.ZipFile(folder / "out.xlsx") as parts:
        assert f"!A{top + 3}:A{top + 2 + ROWS})+A200<" in parts.read("xl/worksheets/sheet1.xml").decode()


def dated(form):
    return lambda ticks: {"time": [(START + datetime.timedelta(seconds=tick / 2)).strftime(form) for tick in ticks]}


def split(**forms):
    return lambda ticks: {name: dated(form)(2 * ticks)["time"] for name, form in forms.items()}


CLOCKS = {
    "iso": dated("%Y-%m-%dT%H:%M:%S.%fZ"),
    "zone": dated("%Y-%m-%d %H:%M:%S.%f+02:00"),
    "words": split(time="%a %d %b %Y %I:%M:%S %p"),
    "short": split(time="%-m/%-d/%Y %-H:%M:%S"),
    "compact": split(time="%Y%m%d%H%M%S"),
    "of day": dated("%H:%M:%S.%f"),
    "two columns": split(Date="%d.%m.%Y", Time="%H:%M:%S"),
    "fields": split(year="%Y", month="%m", day="%d", hour="%H", minute="%M", second="%S"),
    "elapsed": lambda ticks: {"time": [f"{tick // 2}:{tick % 2 * 30:02}:00" for tick in ticks]},
    "nanoseconds": lambda ticks: {"time": 1_700_000_000_000_000_001 + ticks * 10**7},
    "ros": lambda ticks: {"sec": 1_700_000_000 + ticks // 4, "nanosec": ticks % 4 * 250_000_000},
    "timer": lambda ticks: {"micros": (2**32 - 60_500 + 1000 * ticks) % 2**32},
    "counter": lambda ticks: {"counter": (ticks + 4) % 16},
    "newest first": lambda ticks: {"time": dated("%Y-%m-%d %H:%M:%S")(2 * (ROWS - ticks))["time"]},
}


@pytest.mark.parametrize("clock", CLOCKS)
def test_an_inserted_row_has_the_time_that_was_lost_as_it_was_spelled(folder, clock):
    ticks = np.arange(2 * ROWS)
    whole = pd.DataFrame(CLOCKS[clock](ticks)).astype(str)
    whole.assign(x=tones(ticks)[:, 0]).drop([30, *range(58, 63), 119, 120]).to_csv("in.csv", index=False)
    run("resample", "in.csv", "-o", "out.csv")
    pd.testing.assert_frame_equal(pd.read_csv("out.csv", dtype=str)[whole.columns], whole)


def test_a_count_of_rows_written_is_not_continued(folder):
    ticks = without(ROWS, 50, 51).astype(int)
    pd.DataFrame({"RECORD": range(len(ticks)), **split(time="%F %T")(ticks), "x": tones(ticks)[:, 0]}).to_csv(
        "in.csv", index=False
    )
    run("resample", "in.csv", "-o", "out.csv")
    assert [*np.flatnonzero(pd.read_csv("out.csv").RECORD.isna())] == [50, 51]


def test_a_huge_outage_is_a_break(folder):
    ticks = np.r_[0:100, 10**9 : 10**9 + 100]
    pd.DataFrame({"counter": ticks, "time_s": ticks / 10, "x": tones(ticks)[:, 0]}).to_csv("in.csv", index=False)
    assert "left as breaks (1 of them)" in run("resample", "in.csv", "-o", "out.csv")
    assert [*pd.read_csv("out.csv").after_break] == [row == 100 for row in range(200)]


def test_small_blocks_give_the_same_rows(folder, monkeypatch):
    ticks = np.r_[0:40, 43:100, 96:150, 152, 153, 150, 151, 154:200, 300:400]
    pd.DataFrame({"counter": ticks, "x": tones(np.arange(400))[ticks, 0]}).to_csv("in.csv", index=False)
    run("resample", "in.csv", "-o", "one.csv", "--reorder")
    monkeypatch.setattr("strode.repair.inserting.BLOCK_ROWS", 7)
    monkeypatch.setattr("strode.repair.plan.SCANNED_ROWS", 49)
    run("resample", "in.csv", "-o", "many.csv", "--reorder")
    assert [*pd.read_csv("one.csv").counter] == [*range(400)]
    assert Path("one.csv").read_text() == Path("many.csv").read_text()


@pytest.mark.parametrize("ending", ["csv", "parquet"])
def test_devices_that_share_a_table_are_repaired_in_it(folder, monkeypatch, ending):
    monkeypatch.setattr("strode.repair.inserting.BLOCK_ROWS", 64)
    ticks = np.arange(200)
    parts = [
        pd.DataFrame({"time": (ticks * step + lag).round(3), "device": name, "x": tones(ticks)[:, 0]})
        for name, step, lag in (("left", 0.1, 0), ("right", 0.08, 0.013))
    ]
    whole = pd.concat(parts).sort_values("time", ignore_index=True)
    lost = [*whole.index[whole.device == "right"][50:54], whole.index[whole.device == "left"][90]]
    whole.drop(lost).to_csv("in.csv", index=False)
    read, out = getattr(pd, f"read_{ending}"), f"out.{ending}"
    run("resample", "in.csv", "-o", out, "--events", "events.csv")
    pd.testing.assert_frame_equal(read(out)[["time", "device"]], whole[["time", "device"]], check_dtype=False)
    assert pd.read_csv("events.csv")[["stream", "size"]].to_numpy().tolist() == [["left", 1], ["right", 4]]
    run("retime", "in.csv", "-o", out)
    np.testing.assert_allclose(read(out).time_est, whole.time.drop(lost), atol=1e-6)
    run("resample", "in.csv", "-o", out, "--to-rate", 30)
    assert read(out).time_est.is_monotonic_increasing and {*read(out).device} == {"left", "right"}
    run("forecast", "in.csv", "-o", out, "--steps", 2)
    assert [*read(out).stream] == ["left", "left", "right", "right"]


def test_other_formats_give_no_formula_and_lose_no_time(folder):
    notes = ["=1+1", "-2+3", "@SUM(A1)", "-1.5e3"]
    columns = {"time": np.arange(40) / 2, "=name": notes * 10, "span": [datetime.timedelta(days=70, hours=1)] * 40}
    pq.write_table(pa.table(columns | {"at": pa.array([7] * 40, pa.time64("ns"))}), "in.parquet")
    for name in ("out.csv", "out.xlsx"):
        run("retime", "in.parquet", "-o", name)
    text = pd.read_csv("out.csv", dtype=str)
    assert [*text["'=name"][:4]] == ["'=1+1", "'-2+3", "'@SUM(A1)", "-1.5e3"] and text["at"][0].endswith(".000000007")
    sheet = CalamineWorkbook.from_path("out.xlsx").get_sheet_by_index(0).to_python()
    assert sheet[1][1:4] == ["=1+1", columns["span"][0], "00:00:00.000000007"]


def test_several_files_appear_together_or_not_at_all(tmp_path):
    def write(fails):
        with whole_files() as draft:
            draft(tmp_path / "a.vhdr").write_text("names a.eeg")
            draft(tmp_path / "a.vhdr").with_suffix(".eeg").write_text("samples")
            if fails:
                raise OSError(28, "No space left on device")

    with pytest.raises(StrodeError, match="No space"):
        write(fails=True)
    assert not [*tmp_path.iterdir()]
    write(fails=False)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.eeg", "a.vhdr"]


def test_sequences_keep_their_turns_and_one_device_can_be_chosen(folder):
    ticks = np.arange(100).repeat(2)
    whole = pd.DataFrame({"device": [*"ab"] * 100, "counter": ticks, "x": tones(ticks + [0, 500] * 100)[:, 0]})
    Path("in.csv").write_text("# title\n" + whole.drop(101).to_csv(index=False) + "# end\n")
    run("resample", "in.csv", "-o", "out.csv", "--by", "device")
    assert [*pd.read_csv("out.csv", comment="#").counter] == [*ticks]
    run("resample", "in.csv", "-o", "out.csv", "--stream", "b")
    assert pd.read_csv("out.csv", comment="#").device.tolist() == ["b"] * 100
    assert Path("out.csv").read_text().endswith("\n# end\n")


def test_one_section_of_a_file_is_repaired_among_the_others(folder):
    def section(title, ticks):
        return [title, "100", "Frame,X", *(f"{tick + 1},{np.sin(tick / 5):.3f}" for tick in ticks), ""]

    first, second = section("Devices", range(50)), section("Trajectories", np.delete(np.arange(ROWS), 60))
    Path("in.csv").write_text("\n".join(first + second))
    run("resample", "in.csv", "-o", "out.csv", "--stream", "Trajectories")
    got = Path("out.csv").read_text().splitlines()
    assert got[: len(first) + 2] == first + second[:2] and len(got) == len(first) + 3 + ROWS
    assert got[len(first) + 63].startswith("61,") and "True" in got[len(first) + 63]
