"""Tables laid out as loggers and instruments write them. Each must give every reading, under its own name."""

import numpy as np
import pandas as pd
import pytest
import soundfile
import xlsxwriter

import strode
from strode import StrodeError
from strode.inputs import files_in

ROWS = 60
A, B = np.random.default_rng(0).standard_normal((2, ROWS)).round(3)
DATES = pd.date_range("2024-03-15 08:00", periods=ROWS, freq="5min")


def body(line, rows=range(ROWS)):
    return "".join(line.format(n=row, t=row / 50, d=DATES[row], a=A[row], b=B[row]) + "\n" for row in rows)


def opened(folder, text):
    (folder / "log.txt").write_text(text, encoding="utf-8")
    return strode.open(folder / "log.txt").only()


PLAIN = "t,a,b\n" + body("{t},{a},{b}")
TOA5 = '"TOA5","Hill","CR1000","8663","Std.31","CPU:a.CR1","357","Soil"\n'
CAMPBELL = TOA5 + '"TIMESTAMP","RECORD","a","b"\n"TS","RN","V","mm"\n"","","Avg","Tot"\n'
LAYOUTS = {
    "campbell": (
        CAMPBELL + body('"{d}",{n},{a},{b}'),
        "TIMESTAMP|RECORD|a|b",
        None,
    ),
    "campbell, first readings empty": (
        TOA5
        + '"TIMESTAMP","RECORD","a","b","c","d"\n"TS","RN","","","",""\n"","","Smp","Smp","Smp","Smp"\n'
        + body('"{d}",{n},{a},{b},"NAN","NAN"'),
        "TIMESTAMP|RECORD|a|b|c|d",
        None,
    ),
    "hobo": (
        "#,When,a,Ch: 2 - RH (%),Host Connected\n" + body("{n},{d},{a},{b},"),
        "#|When|a|Ch: 2 - RH (%)|Host Connected",
        None,
    ),
    "hobo with a title": (
        '"Plot Title: 1066"\n"#","Date Time, GMT-04:00","a","RH, % (LGR S/N: 1066)"\n' + body("{n},{d},{a},{b}"),
        "#|Date Time, GMT-04:00|a|RH, % (LGR S/N: 1066)",
        None,
    ),
    "titles and no header": (
        " Alamosa\n   37.70  105.92 2317 m version 1\n" + body(" 2016 {n:3} {a:7} 0 {b:7} 0  1.5 0"),
        "0|1|2|3|4|5|6|7",
        None,
    ),
    "one title and no header": ("Bench test of day two\n" + body("{n},{t},{a},{b}"), "0|1|2|3", None),
    "r": ('"t" "a" "b"\n' + body('"{n}" {t} {a} {b}'), "unnamed 0|t|a|b", None),
    "r, unquoted": ("t\ta\tb\n" + body("s{n}\t{t}\t{a}\t{b}"), "unnamed 0|t|a|b", None),
    "r, numbered": ("t,a\n" + body("1{n:02},{t},{a}"), "unnamed 0|t|a", None),
    "li-cor": (
        "Model:\tLI-7810\nSN:\tTG10-01\nTimezone:\tUTC\nDATAH\tSECONDS\tREMARK\ta\tb\nDATAU\tsecs\t\tppm\tppb\n"
        + body('DATA\t{n}\t""\t{a}\t{b}'),
        "DATAH|SECONDS|REMARK|a|b",
        None,
    ),
    "labview": (
        "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nDate\t2024/03/15\n***End_of_Header***\t\n\t\n"
        "Channels\t2\t\t\nSamples\t60\t60\t\nDate\t2024/03/15\t2024/03/15\t\nTime\t08:00:00.5\t08:00:00.5\t\n"
        "Y_Unit_Label\tVolts\tVolts\t\nX_Dimension\tTime\tTime\t\nX0\t0.0E+0\t0.0E+0\t\nDelta_X\t0.020000\t0.020000\t\n"
        "***End_of_Header***\t\t\t\nX_Value\ta\tb\tComment\n" + body("{t}\t{a}\t{b}"),
        "X_Value|a|b|Comment",
        50,
    ),
    "xsens": (
        "// Start Time: Unknown\n// Update Rate: 100.0Hz\nPacketCounter\tYear\ta\tb\n" + body("{n:05}\t\t{a}\t{b}"),
        "PacketCounter|Year|a|b",
        100,
    ),
    "shimmer": ('"sep=\t"\nStamp\ta\tb\t\nms\tm/(s^2)\tkOhms\t\n' + body("{n}\t{a}\t{b}\t"), "Stamp|a|b", None),
    "actigraph": (
        "------------ Data File Created By ActiGraph GT3X+ date format M/d/yyyy at 30 Hz  Filter Normal -----------\n"
        "Serial Number: NEO1\nStart Time 08:00:00\nEpoch Period (hh:mm:ss) 00:00:00\nCurrent Memory Address: 0\n"
        "Current Battery Voltage: 4.22     Mode = 12\n" + "-" * 50 + "\na,b,c\n" + body("{a},{b},{b}"),
        "a|b|c",
        30,
    ),
    "actigraph epochs": (
        "--- Data File ---,,\nEpoch Period (hh:mm:ss) 00:01:00,,\nMode = 13,,\n-------,,\n" + body("{a},{b},{b}"),
        "0|1|2",
        1 / 60,
    ),
    "geneactiv": (
        "Device Type,GENEActiv\nDevice Model,1.1\n\nMeasurement Frequency,85.7 Hz\nMeasurement Period,168 Hours\n"
        "Subject Code,12\n\nSensor type,MEMS accelerometer x-axis\nRange,-8 to 8\nResolution,0.0039\nUnits,g\n"
        "Additional information,\n\n" + body("{d}:000,{a},{b},0,0,21.5"),
        "0|1|2|3|4|5",
        85.7,
    ),
    "tektronix": (
        "Model,MSO54\nWaveform Type,ANALOG,\nHorizontal Units,s,\nSample Interval,2.0e-02,\nRecord Length,60,\n"
        "Vertical Units,V,V\n,,\nLabel,,\nTIME,a,b\n" + body("{t},{a},{b}"),
        "TIME|a|b",
        50,
    ),
    "keysight": ("x-axis,1,2\nsecond,Volt,Volt\n" + body("{t:+E},{a:+E},{b:+E}"), "x-axis|1|2", None),
    "rigol": (
        "X,a,b,Start,Increment,\nSequence,Volt,Volt,-6.0e-03,2.0e-06\n" + body("{n},{a},{b},"),
        "X|a|b|Start|Increment",
        None,
    ),
    "picoscope": ("Time,a,b\n(ms),(V),(V)\n\n" + body("{t},{a},{b}"), "Time|a|b", None),
    "buoy": (
        "#YY  MM DD hh mm a   b  WVHT\n#yr  mo dy hr mn m/s degC m\n" + body("{d:%Y %m %d %H %M} {a} {b} MM"),
        "#YY|MM|DD|hh|mm|a|b|WVHT",
        None,
    ),
    "river gauge": (
        "# Provisional data\n#\nagency\tdatetime\ta\ta_cd\n5s\t20d\t14n\t10s\n" + body("USGS\t{d}\t{a}\tP"),
        "agency|datetime|a|a_cd",
        None,
    ),
    "vaisala": (
        "Logger,DL2000\nSample Interval,5 min\n\nTime,a,b\n,°C,%RH\n" + body("{d},{a},{b}"),
        "Time|a|b",
        1 / 300,
    ),
    "eye tracker": (body("{n}\t  {a}\t  {b}\t....."), "0|1|2|3", None),
    "opensim": ("walk\nversion=1\nnRows=60\nDataRate=50.0\nendheader\n" + PLAIN.replace(",", "\t"), "t|a|b", 50),
    "a rule under the header": ("t     a     b\n----- ----- -----\n" + body("{t} {a} {b}"), "t|a|b", None),
    "statistics above": ("Channel,a,b\nMin,-2.5,-2.5\nMax,2.5,2.5\n\n" + PLAIN, "t|a|b", None),
    "statistics below": (PLAIN + "\nMinimum,-2.5,-2.5\nMaximum,2.5,2.5\nMean,0.1,0.2\n", "t|a|b", None),
    "settings below": (PLAIN + "\n[Summary]\nSamples,60\nStopped by,user\n", "t|a|b", None),
    "a sentence below": (PLAIN.replace(",", " ") + "Logging was stopped by the user at noon\n", "t|a|b", None),
    "a count below": (PLAIN + "60 rows written\n", "t|a|b", None),
    "a long comment between": (PLAIN.replace("\n0.5,", "\n# paused, then, at last, resumed\n0.5,"), "t|a|b", None),
    "a message between": (PLAIN.replace("\n0.5,", "\nSD card ready\n0.5,"), "t|a|b", None),
    "units in spaced names": ("t (s) a (m/s) b\n" + body("{t} {a} {b}"), "t (s)|a (m/s)|b", None),
    "aligned names": ("Run time   Left x   Right x\n" + body("{t} {a} {b}"), "Run time|Left x|Right x", None),
    "a wordy title": ("Bench test of the second day\n" + body("{t} {a} {b}"), "0|1|2", None),
    "fields filled up with NULs": ("t,a,site\n" + body("{t},{a},hill\0\0"), "t|a|site", None),
    "downloads appended": (
        "".join(CAMPBELL + body('"{d}",{n},{a},{b}', rows) for rows in (range(9), range(9, ROWS))),
        "TIMESTAMP|RECORD|a|b",
        None,
    ),
    "numbered rows, with tabs": ("#\tt\ta\tEvent\n" + body("{n}\t{t}\t{a}\t"), "#|t|a|Event", None),
    "a legend below": (PLAIN + "\nT2m: air temperature, at 2 m, in C, hourly\n", "t|a|b", None),
    "ctd": ("* Sea-Bird SBE 37\n# nquan = 3\n*END*\n" + body("   {t}   {a}   {b}"), "0|1|2", None),
    "markers": ("Frame,Time,Toe,,\n,,X1,Y1,Z1\n" + body("{n},{t},{a},{b},{b}"), "Frame|Time|X1|Y1|Z1", None),
    "a short last row": (PLAIN + "1.2,0.\n", "t|a|b", None),
}


@pytest.mark.parametrize(("text", "names", "rate"), LAYOUTS.values(), ids=LAYOUTS)
def test_a_loggers_table_opens_whole(tmp_path, text, names, rate):
    stream = opened(tmp_path, text)
    assert ("|".join(stream.columns), stream.rows, stream.rate) == (names, ROWS, pytest.approx(rate))
    assert any(np.array_equal(column, A) for _, column in stream.read().items())


@pytest.mark.parametrize("footer", ["Stopped by the user, at noon, with 2 files, both closed\n", "Mean,0.1,0.2\n"])
def test_a_footer_is_found_far_below_the_header(tmp_path, footer):
    stream = opened(tmp_path, PLAIN + body("{t},{a},{b}") * 20 + footer)
    assert stream.rows == 21 * ROWS and "left out (1 of them)" in stream.notes[0]


@pytest.mark.parametrize("labels", [[f"{row:02X}" for row in range(256)], [*"123" * 20, *["control"] * 5]])
def test_labels_at_the_end_are_no_footer(tmp_path, labels):
    text = "id,a\n" + "".join(f"{label},{row / 7}\n" for row, label in enumerate(labels))
    assert [*opened(tmp_path, text).cells().id] == labels


@pytest.mark.parametrize("line", ["{n},{n},5", "{t},{a},{b}"])
def test_a_surplus_cell_that_may_be_no_row_name_is_refused(tmp_path, line):
    with pytest.raises(StrodeError, match="2 of the rows' 3 fields"):
        opened(tmp_path, "t,a\n" + body(line))


def test_a_garbled_first_reading_does_not_make_its_row_a_title(tmp_path):
    assert opened(tmp_path, "when,a\n2024-03-15 07:55:00,about 2\n" + body("{d},{a}")).rows == ROWS + 1


@pytest.mark.parametrize(
    "text",
    [
        "t,a\nms,mV\n" + body("{n},{a}"),
        "t,a\n(ms),[mV]\n" + body("{n},{a}"),
        "t,a\nms,mV\n,Avg\n" + body("{n},{a}"),
        "t,a\n" + body("{n} ms,{a}mV"),
    ],
)
def test_units_are_kept_for_each_column(tmp_path, text):
    stream = opened(tmp_path, text)
    assert stream.header.channels == {"t": {"unit": "ms"}, "a": {"unit": "mV"}}
    np.testing.assert_array_equal(stream.read(), np.c_[range(ROWS), A])


def test_logged_events_are_no_samples_and_are_named(tmp_path):
    table = pd.DataFrame({"when": DATES, "a": A, "Button": ""})
    table.loc[5, "Button"] = "Logged"
    table.loc[7, "a"] = np.nan
    events = pd.DataFrame({"when": DATES[[20, 20, 59]] + pd.Timedelta("71s"), "Button": "Logged"})
    log = pd.concat([table, events]).sort_values("when").set_axis(pd.RangeIndex(1, ROWS + 4, name="#"))
    stream = opened(tmp_path, log.to_csv())
    np.testing.assert_array_equal(stream.read().a, table.a)
    np.testing.assert_array_equal(stream.read(20, 23)["#"], [21, 24, 25])
    assert "(3 of them): 'row 22, Button: Logged'" in stream.notes[0] and stream.roles.row_numbers == ["#"]
    assert strode.check(stream)[0].lost == 0


@pytest.mark.parametrize(("line", "names"), [("{a}", ["value"]), ("{a},{b},{b}", ["x", "y", "z"])])
@pytest.mark.parametrize("start", ["1560279825.000000", "2019-06-11 19:03:45"])
def test_an_empatica_export_gives_its_start_and_rate(tmp_path, line, names, start):
    head = "".join(", ".join([cell] * len(names)) + "\n" for cell in (start, "32.000000"))
    stream = opened(tmp_path, head + body(line))
    assert (stream.rate, stream.header.start) == (32, pd.Timestamp("2019-06-11 19:03:45Z"))
    assert [*stream.columns] == names and np.array_equal(stream.read()[names[0]], A)


def test_empaticas_heartbeats_come_at_no_fixed_rate(tmp_path):
    stream = opened(tmp_path, "1560279825.000000, IBI\n" + body("{t},{a}"))
    assert (stream.rows, stream.steady, stream.hints) == (ROWS, False, {"stamps": "time", "time_unit": "s"})


def test_a_list_of_unix_times_is_no_empatica_export(tmp_path):
    assert opened(tmp_path, body("15602798{n:02}.000000")).rows == ROWS


@pytest.mark.parametrize(("name", "header", "column"), [("in.csv", "", "stamps"), ("in.wav", "time\n", "time")])
def test_a_separate_file_of_stamps_joins_row_for_row(tmp_path, name, header, column):
    (tmp_path / "in.csv").write_text("a,b\n" + body("{a},{b}"))
    soundfile.write(tmp_path / "in.wav", A / 9, 50)
    stamps = tmp_path / "stamps.txt"
    stamps.write_text(header + "".join(f"{tick / 50}\n" for tick in np.delete(np.arange(ROWS + 2), [30, 31])))
    stream = strode.open(tmp_path / name, table=stamps).only()
    assert stream.read(29, 31)[column].tolist() == [0.58, 0.64] and strode.check(stream)[0].lost == 2
    stamps.write_text(header + body("{t}", range(ROWS - 1)))
    with pytest.raises(StrodeError, match="--table has 59 rows, and the input has 60"):
        strode.open(tmp_path / name, table=stamps).only()


def test_a_sheet_of_notes_does_not_hide_the_table(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "in.xlsx") as book:
        book.add_worksheet("Read me").write_row(0, 0, ["Serial number", 1066])
        book.add_worksheet("Data").write_column(0, 0, ["a", *A])
    stream = strode.open(tmp_path / "in.xlsx").only()
    assert np.array_equal(stream.read().a, A) and "'Data'" in stream.notes[-1]


def test_linked_folders_are_followed_once_each(tmp_path):
    study, elsewhere = tmp_path / "study", tmp_path / "elsewhere"
    for folder in (study / "day1", elsewhere / "inner"):
        folder.mkdir(parents=True)
        (folder / "log.csv").write_text(PLAIN)
    links = {"a": elsewhere, "b": elsewhere, "c": elsewhere / "inner", "again": study / "day1", "day1/up": study}
    for name, target in links.items():
        (study / name).symlink_to(target, target_is_directory=True)
    assert sorted(path.resolve() for path in files_in(study)) == [elsewhere / "inner/log.csv", study / "day1/log.csv"]
