"""From one format into a device file, opened again with MNE, edfio or soundfile."""

import datetime
from pathlib import Path

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
import soundfile
from command import strode as command
from devices import NAMES, TICKS, VALUES, xdf
from hypothesis import given
from hypothesis import strategies as st
from recordings import tones

from strode.data.stream import Header
from strode.io.channels import Channels
from strode.io.edf.conversion import converted
from strode.io.writer import EvenRecording
from strode.repair import inserting, resampling

REAL = TICKS.astype(int)
pytestmark = pytest.mark.usefixtures("folder")


def convert(source, output, *options, code=0):
    done = command("resample", source, "-o", output, "--effort", 0, *options)
    assert done.exit_code == code and Path(output).exists() != bool(code), done.output
    return done.output


def opened(path):
    return mne.io.read_raw(path, verbose="error")


def log(**columns):
    pd.DataFrame(VALUES, columns=NAMES).assign(**{"time": TICKS / 50, **columns}).to_csv("in.csv", index=False)
    return "in.csv"


@pytest.mark.parametrize("output", ["out.edf", "out.bdf", "out_raw.fif.gz"])
@pytest.mark.parametrize(("real_rate", "is_nominal"), [(50.0002, True), (50.02, False)])
def test_microvolts_become_volts_and_the_nominal_rate_stays_if_it_is_right(output, real_rate, is_nominal):
    stamps = TICKS / real_rate + np.random.default_rng(0).normal(0, 2e-4, len(TICKS))
    content = xdf(Path("in.xdf"), [("EEG", 50, stamps, VALUES, 0)]).read_bytes()
    for name in NAMES:
        plain, described = f"<label>{name}</label>", f"<label>{name}</label><unit>microvolts</unit>"
        content = content.replace(plain.encode(), described.encode())
    # The header's chunk follows the file's own, and has grown.
    at = 4 + 5 + int.from_bytes(content[5:9], "little") + 1
    size = int.from_bytes(content[at : at + 4], "little") + 3 * len("<unit>microvolts</unit>")
    Path("in.xdf").write_bytes(content[:at] + size.to_bytes(4, "little") + content[at + 4 :])
    convert("in.xdf", output)
    raw = opened(output)
    np.testing.assert_allclose(raw.get_data().T[REAL], 1e-6 * VALUES, rtol=0, atol=1e-10)
    assert raw.info["sfreq"] == (50 if is_nominal else pytest.approx(real_rate, abs=1e-3))
    assert raw.get_channel_types() == ["eeg"] * 3


def test_fif_gives_edf_its_start_codes_and_units_and_names_what_stays_behind():
    info = mne.create_info(["Fz", "MEG", "left", "Status"], 50, ["eeg", "mag", "eog", "stim"])
    codes = np.where(np.arange(500) % 99 == 9, 60_000, 0)
    values = np.c_[tones(np.arange(500.0)) * [1e-5, 1e-13, 1e-4], codes]
    raw = mne.io.RawArray(values.T, info, verbose="error").set_meas_date(1e9 + 0.25)
    raw.set_eeg_reference(projection=True, verbose="error").save("in_raw.fif", verbose="error")
    assert "no place for the montage, projectors" in convert("in_raw.fif", "out.edf")
    edf = edfio.read_edf("out.edf")
    assert [signal.physical_dimension for signal in edf.signals] == ["uV", "fT", "uV", ""]
    np.testing.assert_allclose(edf.signals[1].data, values[:, 1] * 1e15, atol=0.01)
    assert [*edf.signals[3].data] == [*codes] and edf.starttime == datetime.time(1, 46, 40, 250_000)
    convert("out.edf", "back_raw.FIF")
    back = mne.io.read_raw_fif("back_raw.FIF", verbose="error")
    assert (
        back.get_channel_types() == ["eeg", "misc", "eog", "stim"] and back.info["meas_date"] == raw.info["meas_date"]
    )
    convert("in_raw.fif", "slow_raw.fif", "--to-rate", 20)
    assert (opened("slow_raw.fif").info["sfreq"], len(opened("slow_raw.fif").info["projs"])) == (20, 1)


@pytest.mark.parametrize("output", ["out.edf", "out_raw.fif"])
def test_bdf_keeps_its_triggers_negative_gain_and_time_of_day(output):
    status = np.where(np.arange(500) % 99 == 9, 40_000, 0) - 0x640000
    signals = [edfio.BdfSignal(values, 50, label=name) for name, values in zip(NAMES, VALUES.T, strict=True)]
    signals[0] = edfio.BdfSignal(VALUES[:, 0], 50, label="Fz", physical_range=(-9, 9), digital_range=(-999, 999))
    signals.append(edfio.BdfSignal.from_digital(status.astype(np.int32), 50, label="Status"))
    edfio.Bdf(signals, patient=edfio.Patient(code="S017"), starttime=datetime.time(22, 41, 5)).write("in.bdf")
    Path("in.bdf").write_bytes(Path("in.bdf").read_bytes().replace(b"-9      ", b"12      "))
    assert "1985" not in convert("in.bdf", output)
    before, after = opened("in.bdf"), opened(output)
    np.testing.assert_allclose(after.get_data(["Fz", "Status"])[:, REAL], before.get_data(["Fz", "Status"]), rtol=1e-12)
    assert after.info["meas_date"].time() == datetime.time(22, 41, 5)
    assert "fif" in output or edfio.read_edf(output).local_patient_identification.startswith("S017")


@pytest.mark.parametrize(
    ("output", "columns", "words"),
    [
        ("out.edf", {"Fz": np.where(TICKS == 9, 1e7, VALUES[:, 0])}, "would store 'Fz' in steps of"),
        ("out.edf", {"trigger": np.where(TICKS == 9, 70_000, 0)}, "codes of 'trigger' do not fit"),
        ("out.flac", {"Fz": VALUES[:, 0] * 8}, "'Fz' reaches"),
        ("out.flac", {"Fz": VALUES[:, 0] * 1e-7}, "would store 'Fz' in steps of"),
    ],
)
def test_more_than_rounding_is_refused(output, columns, words):
    assert words in convert(log(**columns), output, code=1)


def test_a_wav_holds_markers_and_losses_as_cues_and_gives_them_to_edf():
    assert "no names or units" in convert(log(marker=np.where(TICKS == 150, "go", "")), "out.wav")
    np.testing.assert_allclose(soundfile.read("out.wav")[0][REAL], VALUES, rtol=1e-14)
    convert("out.wav", "out.edf")
    assert edfio.read_edf("out.edf").annotations == ((2, 0.02, "BAD_loss"), (3, None, "go"), (6, 0.04, "BAD_loss"))


def test_dates_give_the_start_and_a_decimal_comma_is_read_as_told():
    table = pd.DataFrame(VALUES.round(3)).assign(time=pd.Timestamp("2024-03-01 08:00") + pd.to_timedelta(TICKS, "s"))
    table.to_csv("in.csv", index=False, sep=";", decimal=",", header=[*NAMES, "time"])
    convert("in.csv", "out_raw.fif", "--decimal", "comma")
    raw = opened("out_raw.fif")
    np.testing.assert_array_equal(raw.get_data().T[REAL], VALUES.round(3))
    np.testing.assert_allclose(raw.get_data().T, tones(np.arange(503.0)), atol=0.05)
    assert raw.info["meas_date"] == datetime.datetime(2024, 3, 1, 8, tzinfo=datetime.UTC)


@pytest.mark.parametrize("options", [(), ("--to-rate", 80)])
def test_the_size_of_the_blocks_changes_no_annotation(monkeypatch, options):
    ticks = np.delete(np.arange(9000), [700, 4000, 4001, *range(6000, 6100)])
    cues = pd.DataFrame({"stage": np.where(ticks // 2500 % 2, "run", "walk"), "event": np.where(ticks % 999, "", "go")})
    cues.assign(x=np.sin(ticks / 9), time=ticks / 50).to_csv("in.csv", index=False)
    xdf(Path("in.xdf"), [("EEG", 50, ticks / 50, tones(ticks), 0), ("cues", 0, [1, 121, 170], [*"abc"], 0)])
    for source, count in (("in.csv", 17), ("in.xdf", 6)):
        convert(source, "whole.bdf", *options)
        with monkeypatch.context() as small:
            small.setattr(inserting, "BLOCK_ROWS", 999)
            small.setattr(resampling, "PART_CELLS", 1)
            convert(source, "parts.bdf", *options)
        whole, parts = edfio.read_bdf("whole.bdf"), edfio.read_bdf("parts.bdf")
        assert whole.annotations == parts.annotations and whole.duration == parts.duration
        assert sum(note.text != "BAD_padding" for note in whole.annotations) == count


@given(
    st.sampled_from([1 / 3600, 0.5, 50.3, 256, 250.37, 44_100]),
    st.integers(1, 10**8),
    st.integers(1, 64),
    st.floats(-14, 12),
)
def test_a_header_is_legal_at_any_length_rate_and_size_of_value(rate, rows, width, power):
    channels = Channels([pd.DataFrame(np.tile(VALUES[:9, :1] * 10**power, width))])
    channels.rows = rows
    header = converted(EvenRecording(channels, rate, pd.DataFrame(), Header(), ()), is_bdf=False).header
    edf = edfio.read_edf(header.to_bytes(0))
    assert header.record_bytes <= 61_440 and edf.signals[0].sampling_frequency == pytest.approx(rate, rel=1e-4)
    low, high = edf.signals[0].physical_range
    extent = channels.extents["0"]
    assert low <= extent.low and extent.high <= high and high - low < 3 * extent.peak
