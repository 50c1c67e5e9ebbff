"""Kinds of file in and out, through the command."""

import datetime

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest
import xlsxwriter
from command import strode
from python_calamine import CalamineWorkbook
from recordings import lossy

from strode.io import limits

ROWS, TICKS = lossy(120)
TABLE = pd.DataFrame(ROWS, columns=["0", "1", "2"]).assign(
    code=[f"{row:03}" for row in range(120)],
    stamp=[str(1_700_000_000_000_000_001 + 10_000_000 * int(tick)) for tick in TICKS],
    remark=["=1+1", "naïve, «quoted»", *["ok"] * 118],
)


def retime(source, output, *options):
    result = strode("retime", source, "-o", output, "--model", "model", *options)
    assert result.exit_code == 0, result.stderr
    return result


def read(name):
    if name.endswith(".xlsx"):
        header, *rows = CalamineWorkbook.from_path(name).get_sheet_by_index(0).to_python()
        return pd.DataFrame(rows, columns=header)
    if name.endswith(".parquet"):
        return pyarrow.parquet.read_table(name).to_pandas()
    return pd.read_csv(name, sep="\t" if ".tsv" in name else ",", dtype=str)


def save_workbook(name, sheets):
    with xlsxwriter.Workbook(name, {"strings_to_formulas": False, "default_date_format": "hh:mm:ss.000"}) as book:
        for title, rows in sheets.items():
            sheet = book.add_worksheet(title)
            for place, row in enumerate(rows):
                sheet.write_row(place, 0, row)


@pytest.mark.parametrize("ending", [".csv", ".tsv", ".csv.gz", ".tsv.gz", ".parquet", ".xlsx"])
def test_cells_survive_a_round_trip_through_every_kind(folder, ending):
    TABLE.to_csv("in.csv", index=False)
    retime("in.csv", f"once{ending}", "--stamps", "stamp")
    retime(f"once{ending}", "twice.csv", "--stamps", "stamp", "--prefix", "new_")
    guarded = TABLE if "sv" in ending else TABLE.replace("=1+1", "'=1+1")
    for written, expected in ((read(f"once{ending}"), TABLE), (read("twice.csv"), guarded)):
        for name in ("code", "stamp", "remark"):
            assert list(written[name].astype(str)) == list(expected[name])
        assert [float(cell) for cell in written["1"]] == list(TABLE["1"])
    # A workbook keeps 16 digits.
    np.testing.assert_allclose(written.new_time_est.astype(float), written.time_est.astype(float), rtol=1e-15)
    np.testing.assert_allclose(written.time_est.astype(float), 1.7e9 + TICKS / 100, rtol=0, atol=0.002)


def test_a_workbook_with_a_title_dates_and_several_sheets(folder):
    start = datetime.datetime(2024, 3, 1, 8)
    rows = [[*row, start + datetime.timedelta(seconds=tick / 10)] for row, tick in zip(ROWS, TICKS, strict=True)]
    save_workbook("in.xlsx", {"Spare": ROWS, "Data": [["Run 7"], [], ["0", "1", "2", "When"], *rows]})
    assert "--sheet" in strode("retime", "in.xlsx", "-o", "out.csv", "--model", "model").stderr
    retime("in.xlsx", "out.csv", "--sheet", "data", "--stamps", "when")
    elapsed = (pd.to_datetime(read("out.csv").datetime_est) - start).dt.total_seconds()
    np.testing.assert_allclose(elapsed, TICKS / 10, atol=0.02)


def test_a_flag_settles_numbers_that_could_have_either_decimal_mark(folder):
    table = pd.DataFrame(ROWS + 3).map("{:.3f}".format)
    table.iloc[5, 0] = "3"
    table.to_csv("point.csv", index=False)
    table.map(lambda cell: cell.replace(".", ",")).to_csv("comma.csv", index=False, sep="\t")
    refused = strode("retime", "comma.csv", "-o", "b.csv", "--model", "model")
    assert refused.exit_code == 1 and "--decimal" in refused.stderr
    retime("point.csv", "a.csv")
    retime("comma.csv", "b.csv", "--decimal", "comma")
    written = pd.read_csv("b.csv", sep="\t", dtype=str)
    assert read("a.csv").time_est.str.replace(".", ",").equals(written.time_est) and "," in written["0"][0]


@pytest.mark.parametrize("name", ["bad.csv.gz", "bad.parquet", "bad.xlsx"])
def test_a_cut_file_is_named(folder, name):
    retime("log.csv", name)
    (folder / name).write_bytes((folder / name).read_bytes()[:-200])
    result = strode("retime", name, "-o", "out.csv", "--model", "model", "--prefix", "new_")
    assert result.exit_code == 1 and name in result.stderr and not (folder / "out.csv").exists()


def test_input_past_a_limit_is_refused(folder, monkeypatch):
    monkeypatch.setattr(limits, "MOST_BYTES", 5000)
    np.savez("long", np.zeros(999))
    np.save("wide", np.random.default_rng(0).standard_normal((70, limits.MOST_CHANNELS + 1)))
    assert "read whole, and the file is over the limit" in strode("retime", "long.npz", "-o", "out.csv").stderr
    assert "the limit of 512" in strode("retime", "wide.npy", "-o", "out.csv").stderr


def test_resample_keeps_labels_with_their_real_rows(folder):
    TABLE.drop(columns="stamp").to_csv("in.csv", index=False)
    result = strode("resample", "in.csv", "-o", "even.csv", "--model", "model", "--rate", 10, "--to-rate", 10)
    even = read("even.csv")
    real = even.invented == "False"
    assert list(np.flatnonzero(real)) == list(TICKS) and f"{(~real).sum()} are invented" in result.stdout
    assert list(even.code[real]) == list(TABLE.code) and even.code[~real].isna().all()
    assert list(even["0_sd"].astype(float) > 0) == list(~real)


def test_forecast_continues_the_clock(folder):
    strode("forecast", "log.csv", "-o", "next.csv", "--model", "model", "--rate", 10, "--steps", 3)
    np.testing.assert_allclose(pd.read_csv("next.csv").time_est, (lossy(200)[1][-1] + [1, 2, 3]) / 10, atol=0.02)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("resample --to-rate 5", "need a scale"),
        ("resample --to-rate 1e9 --rate 1", "lower --to-rate"),
        ("forecast --steps 0", "--steps must be"),
        ("retime --report page.txt", ".html"),
        ("retime --sheet one", "applies to xlsx"),
    ],
)
def test_bad_requests_are_refused_before_training(folder, arguments, cause):
    result = strode(*arguments.split(), "log.csv", "-o", "out.csv")
    assert result.exit_code == 1 and cause in result.stderr and not (folder / "out.csv").exists()


def test_categories_bytes_and_lists_ride_along(folder):
    table = pd.read_csv("log.csv").assign(label=pd.Categorical(["a", "b"] * 100), raw=b"\xff", none=None)
    table.assign(tags=[["x", "y"]] * 200).to_parquet("log.parquet")
    options = ["--rate", 10, "--to-rate", 10, "--model", "model"]
    assert strode("resample", "log.parquet", "-o", "even.csv", *options).exit_code == 0
    assert pd.read_csv("even.csv").label.dropna().tolist() == table.label.tolist()
