import contextlib
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import strode
from strode import StrodeError
from strode.io.columns import Columns
from strode.io.numbers import to_numbers

RNG = np.random.default_rng(0)
VALUES = RNG.standard_normal((40, 2)).round(4)
CLEAN = "left,right\n" + "".join(f"{left},{right}\n" for left, right in VALUES)
WAVE = np.sin(np.arange(600) / 5)


def parsed(content, separator=None):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "in.csv").write_bytes(content if isinstance(content, bytes) else content.encode())
        return strode.open(Path(folder, "in.csv"), separator=separator).only()


def read(content):
    return Columns(parsed(content).read(), None).choose(None)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ", "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\n\n"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("-", "\N{MINUS SIGN}"),
        CLEAN + ",\n,\n",
        "Bench test, day 2\n\nRate,100\n" + CLEAN,
        "Bench test,\n,\n" + CLEAN,
        CLEAN.replace("right\n", "right\nmm,mm\n"),
        CLEAN.replace("right\n", "right\n[m],[kg]\n"),
        CLEAN.replace("right\n", "right\n-,-\n"),
        CLEAN.replace(",", ",\t"),
        CLEAN.replace("\n", ",x|y\n"),
        CLEAN.replace("\n", ",x;y\n").replace("x;y", "tags", 1),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace(",", " ").replace(".", ","),
        "  " + CLEAN.replace(",", "  ").replace("\n", " \n  "),
        "# " + CLEAN.replace(",", " "),
        "# Bench test\n# gain = 2\n" + CLEAN,
        CLEAN.replace("-", "\N{MINUS SIGN}", 1),
        CLEAN.rstrip(),
        "% " + CLEAN.replace(",", " "),
        "Device,X1,\nSerial,1234,\nGain,2.5,\n,,\n" + CLEAN.replace("\n", ",ok\n"),
        '"' + CLEAN.replace(",", '", "').replace("\n", '"\n"')[:-1],
        CLEAN + "End of file\n",
        CLEAN.replace("\n0", "\n# paused\n0", 2),
        CLEAN.replace("\n-1", "\nleft,right\n-1", 2),
    ],
)
def test_files_as_people_save_them(content):
    recording = read(content)
    assert recording.columns == ("left", "right")
    np.testing.assert_array_equal(recording.values, VALUES)


@pytest.mark.parametrize("header", ["", "0,1\n"])
def test_unnamed_columns_lose_no_row_and_gain_none(header):
    np.testing.assert_array_equal(read(header + CLEAN.split("\n", 1)[1]).values, VALUES)


@pytest.mark.parametrize("header", ["0,1,note\n", "Run 7\n0,1,note\n"])
def test_unnamed_columns_may_stand_beside_named_ones(header):
    table = parsed(header + CLEAN.split("\n", 1)[1].replace("\n", ",ok\n")).cells()
    assert list(table) == ["0", "1", "note"] and len(table) == len(VALUES)


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252", "utf-16"])
def test_names_keep_their_letters(encoding):
    assert read(CLEAN.replace("left,right", "T °C,Größe").encode(encoding)).columns == ("T °C", "Größe")


@pytest.mark.parametrize("cell", ["\N{MINUS SIGN}0.7", "é", "5 µV", "°", "€"])
@pytest.mark.parametrize("row", [5, 3000])
def test_valid_utf8_is_never_read_as_anything_else(cell, row):
    cells = ["0.5"] * row + [cell] + ["1.5"] * 30
    assert [*parsed("a,b\n" + "".join(f"1,{own}\n" for own in cells)).cells().b] == cells


@pytest.mark.parametrize("separator", ",;\t|")
@pytest.mark.parametrize("channels", [1, 3])
@pytest.mark.parametrize(
    "spelling", ["%d %b %Y %H:%M:%S", "%b %d %Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%a %b %d %X %Y"]
)
def test_dates_are_not_split_at_their_spaces(spelling, channels, separator):
    dates = pd.date_range("2024-03-05 08:00", periods=30, freq="s").strftime(spelling)
    table = pd.DataFrame(RNG.integers(99, size=(30, channels)) / 4, dtype=str).add_prefix("x").assign(when=dates)
    for order in (table, table.iloc[:, ::-1]):
        assert parsed(order.to_csv(index=False, sep=separator)).cells().to_dict() == order.to_dict()


def test_a_long_preamble_is_skipped():
    assert len(read("".join(f"key{n}: {n}\n" for n in range(400)) + CLEAN + CLEAN[11:] * 2).values) == 120


def test_a_named_separator_is_used():
    assert parsed("a:b\n1:2,5\n3:4,5\n", ":").cells().to_dict("list") == {"a": ["1", "3"], "b": ["2,5", "4,5"]}


@pytest.mark.parametrize("end", ["\0" * 99, "0.12,0.3" + "\0" * 9, "0.1", "-", "0.12,1.5e"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_log_is_read_up_to_a_power_cut(end, encoding):
    stream = parsed((CLEAN + end).encode(encoding))
    np.testing.assert_array_equal(stream.cells().astype(float), VALUES)
    assert "ends abruptly" in stream.notes[-1]


def test_half_a_date_ends_a_log_too():
    lines = "".join(f"{row},2024-03-05 08:00:{row:02}\n" for row in range(9))
    assert parsed("x,when\n" + lines + "9,2024-03-05 08:0").rows == 9
    assert parsed("x,when\n" + lines.rstrip()).rows == 9


@pytest.mark.parametrize(
    ("preamble", "rate"),
    [
        ("%Sample Rate = 250.0 Hz\n%Board = Cyton\n", 250),
        ("# Sampling Rate (Hz):= 1000.00\n", 1000),
        ("Sampling frequency [kHz],2.5\n", 2500),
        ('# {"device": {"sampling rate": 100, "mode": 0}}\n', 100),
        ("Rate: 51,2 Hz\n", 51.2),
        ("fs=128\n", 128),
        ("Rate,72\n", None),
        ("Heart rate: 1.2 Hz\n", None),
        ("Sample rate: 10 ms\n", None),
        ("ECG sample rate: 500\nIMU sample rate: 50\n", None),
    ],
)
def test_a_preamble_gives_its_rate_where_it_is_plain(preamble, rate):
    stream = parsed(preamble + CLEAN)
    assert stream.rate == rate and [*stream.cells()] == ["left", "right"] and stream.rows == len(VALUES)


@pytest.mark.parametrize(
    ("head", "names"),
    [
        ("sensor,l,r,l,r\naxis,x,x,y,y\n", ["l_x", "r_x", "l_y", "r_y"]),
        (",l,,r,\nn,x,y,x,y\n,mm,mm,mm,mm\n", ["l_x", "l_y", "r_x", "r_y"]),
        ("scorer,net,net,net,net\nbodyparts,a,a,b,b\ncoords,x,y,x,y\n", ["a_x", "a_y", "b_x", "b_y"]),
        ("Trajectories,,,,\n100,,,,\n,S:A,,S:B,\nFrame,X,Y,X,Y\n,mm,mm,mm,mm\n", ["S:A_X", "S:A_Y", "S:B_X", "S:B_Y"]),
        (",Group,,,\nn,a,b,c,d\n", [*"abcd"]),
        ("%First Column = SampleIndex\n%Last Column = Timestamp\n", ["1", "2", "3", "Timestamp"]),
        ("# Labels:= n\tA\tB\tC\tD\n", [*"ABCD"]),
    ],
)
def test_header_rows_join_where_one_would_not_tell_the_columns_apart(head, names):
    body = pd.DataFrame(np.c_[VALUES, VALUES]).to_csv(header=False)
    table = parsed(head + body).cells()
    assert [*table][1:] == names and len(table) == len(VALUES)


def test_a_joined_column_answers_to_its_one_row_name_too():
    stream = parsed("sensor,l,r,l,r\naxis,x,x,y,y\n" + pd.DataFrame(np.c_[VALUES, VALUES]).to_csv(header=False))
    assert Columns(stream.cells(), None, stream.roles).choose(["x'", "y"]).columns == ("r_x", "l_y")


@pytest.mark.parametrize(
    ("name", "values", "is_marker"),
    [
        ("Marker0", np.where(np.arange(600) % 9, 0, 2), True),
        ("a", np.where(np.arange(600) % 90, 0, 77), True),
        ("a", np.arange(600) // 100 % 3, True),
        ("condition", 101 + np.arange(600) // 100 % 3, True),
        ("note", np.where(np.arange(600) % 90, "", "cough"), True),
        ("a", np.where(np.arange(600) < 300, "walk", "run"), True),
        ("code", np.where(np.arange(600) % 90, np.nan, 22), True),
        ("note", np.where(np.arange(600) % 90, "", "dose at 10:30"), True),
        ("marker", ["1", "2", "end", "1"] + [""] * 596, True),
        ("force", np.pad(900 * np.hanning(16), 292).round(), False),
        ("trigger", WAVE, False),
        ("a", np.round(20 + WAVE.cumsum() / 9)[np.arange(600) // 60], False),
        ("a", np.where(np.arange(600) % 10, 0, WAVE), False),
        ("a", [f"08:00:{row // 10:02}" for row in range(600)], False),
    ],
)
def test_markers_are_told_from_signals(name, values, is_marker):
    table = Columns(pd.DataFrame({name: values, "wave": WAVE}), None)
    signal = table.choose(None).columns
    assert table.markers(signal) == (name,) * is_marker and not (is_marker and name in signal)


@pytest.mark.parametrize(("stem", "score"), [("", (WAVE + 1) / 2), ("nose_", WAVE)])
def test_a_score_that_is_no_likelihood_hides_nothing(stem, score):
    table = pd.DataFrame({"x": WAVE, "y": WAVE**2, "score": score}).add_prefix(stem)
    np.testing.assert_array_equal(Columns(table, None).choose(None).values, table)


def test_rare_counts_are_signal_where_there_is_no_other():
    assert Columns(pd.DataFrame({"rain": np.where(np.arange(600) % 90, 0, 3)}), None).choose(None).columns == ("rain",)


def test_a_blank_line_in_a_single_column_is_an_empty_cell():
    np.testing.assert_array_equal(read("x\n1.5\n4\n\n2\n7\n3\n").values[:, 0], [1.5, 4, np.nan, 2, 7, 3])


def test_a_saved_pandas_index_does_not_take_a_columns_name():
    table = parsed(pd.DataFrame(VALUES).to_csv()).cells()
    np.testing.assert_array_equal(Columns(table, None).choose(["0"]).values[:, 0], VALUES[:, 0])


def test_cells_stay_as_typed():
    table = parsed(b'id,stamp,note,x\n007,1700000000123456789,"a, b",1.50\n008,1700000000123456790,NA,2.0\n').cells()
    assert table.to_numpy().tolist()[0] == ["007", "1700000000123456789", "a, b", "1.50"]
    assert table.note[1] == "NA"


def test_a_row_of_empty_cells_inside_the_table_stays():
    np.testing.assert_array_equal(read("a,b\n1,5\n4,2\n,\n2,NA\n0,7\n").values[2:4], [[np.nan, np.nan], [2, np.nan]])


@pytest.mark.parametrize(
    ("cells", "numbers"),
    [
        (["1,234.5", "12"], [1234.5, 12]),
        (["1.234,5", "12"], [1234.5, 12]),
        (["0,125", "3"], [0.125, 3]),
        (["1 234,5", " 1E-2 "], [1234.5, 0.01]),
        (["2.5", "(1.5)", "1,234.5-", "#DIV/0!"], [2.5, -1.5, -1234.5, np.nan]),
        (["\uff11\uff12.5", "1\N{NARROW NO-BREAK SPACE}234.5"], [12.5, 1234.5]),
        (["+.5", "5.", "n/a"], [0.5, 5, np.nan]),
    ],
)
def test_spellings_of_numbers(cells, numbers):
    np.testing.assert_array_equal(to_numbers(pd.Series(cells), "x"), numbers)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("\n \n", "empty"),
        ("a,b\n", "no rows"),
        ("a,b\nx,y\nz,w\n", "no numeric column"),
        (CLEAN + "inf,1\n", "'left', row 41: the value is infinite"),
        (CLEAN + "1,ERR\n", "'right', row 41: 'err' is not a number"),
        (CLEAN.replace("\n", "\nERR,ERR\n", 2).replace("ERR,ERR\n", "", 1), "row 2: 'err'"),
        ("x;y\n999;1\n1,234;5\n1,001;2\n", "decimals or thousands"),
        (CLEAN.replace(".", ","), "semicolons"),
        (CLEAN * 26 + "1,2,3\n", "line 1066"),
        (bytes(range(256)) * 4, "not text"),
    ],
)
def test_bad_tables_are_named(content, cause):
    with pytest.raises(StrodeError, match=cause):
        read(content)


@settings(max_examples=150)
@given(st.text('ab01.,;\t "-e\n\r', max_size=60))
def test_any_text_gives_a_table_or_a_clear_error(text):
    """As a whole file it may be refused. As one quoted cell of a regular table, it must come back as it was."""
    with contextlib.suppress(StrodeError):
        assert not np.isinf(read(text).values).any()
    cell = text.replace("\r", "\n")
    table = pd.DataFrame(VALUES, columns=["left", "right"]).assign(note=["ok"] * 3 + [cell] + ["ok"] * 36)
    stream = parsed(pd.concat([table] + [table.assign(note="ok")] * 3).to_csv(index=False, lineterminator="\n"))
    np.testing.assert_array_equal(stream.read(columns=["left", "right"]), np.tile(VALUES, (4, 1)))
    assert stream.cells(3, 4).note.item() == cell


@pytest.mark.parametrize(
    ("name", "values", "reason"),
    [
        ("a", np.full(600, 3.0), "constant"),
        ("a", np.full(600, np.nan), "empty"),
        ("a", np.where(np.arange(600) % 10, np.nan, WAVE), "mostly empty"),
        ("gap_est", WAVE + 1, "earlier run"),
        ("a", np.arange(600), "clock"),
        ("a", np.arange(600)[::-1], "clock"),
        ("a", np.arange(600) % 16, "clock"),
        ("a", 1.7e9 + np.arange(600) // 10, "clock"),
        ("a", 1.7e9 + np.cumsum(RNG.geometric(0.8, 600)) / 100, "clock"),
        ("a", RNG.exponential(size=600).cumsum(), "clock"),
        ("a", np.random.default_rng(0).exponential(10, 600).cumsum(), "clock"),
        ("a", RNG.geometric(0.55, 600).cumsum() % 256, "clock"),
        ("a", np.arange(600) % 4, "clock"),
        ("a", [b"\xff"] * 600, "not numeric"),
        ("sampleTime (ms)", RNG.exponential(size=600).cumsum() % 100, "clock"),
        ("a", pd.date_range("2020-01-01", periods=600), "not numeric"),
    ],
)
def test_columns_that_are_no_signal_are_left_out_with_a_note(name, values, reason):
    recording = Columns(pd.DataFrame({name: values, "wave": WAVE}), None).choose(None)
    assert recording.columns == ("wave",)
    assert name in recording.notes[0] and reason in recording.notes[0]


@pytest.mark.parametrize("values", [np.tanh(np.linspace(-2, 2, 600)), np.round(3 * WAVE), RNG.standard_normal(600)])
def test_signals_that_rise_or_repeat_are_kept(values):
    assert Columns(pd.DataFrame({"a": values}), None).choose(None).columns == ("a",)


def test_a_named_column_is_used_whatever_it_looks_like():
    table = pd.DataFrame({"Depth": np.arange(600), "wave": WAVE})
    assert Columns(table, None).choose(["depth"]).columns == ("Depth",)


def test_a_row_of_totals_is_left_out_and_a_label_is_not():
    labelled = "what," + CLEAN.replace("\n", "\nwalk,").removesuffix("walk,")
    stream = parsed(labelled + ",,\nTotal:,3.5,9.5\n")
    assert stream.rows == len(VALUES) and "totals" in stream.notes[-1]
    assert parsed(labelled.replace("walk", "sum")).rows == len(VALUES)


@given(st.integers(0, 999), st.sampled_from(",;\t|"), st.sampled_from(["\n", "\r\n"]), st.integers(2, 5))
def test_any_regular_table_gives_its_numbers(seed, separator, ending, width):
    values = np.random.default_rng(seed).standard_normal((12, width))
    text = pd.DataFrame(values).add_prefix("c").to_csv(index=False, sep=separator, lineterminator=ending)
    np.testing.assert_array_equal(read(text).values, values)


def test_numbers_are_read_to_the_last_digit_from_python_strings():
    """pandas 2 keeps text as objects, and its own parser rounds."""
    values = np.random.default_rng(0).standard_normal(500)
    np.testing.assert_array_equal(to_numbers(pd.Series([*map(repr, values.tolist())], dtype=object), "a"), values)
