from dataclasses import replace

import edfio
import mne
import numpy as np
import pandas as pd
import pytest
from command import strode as command
from scipy.signal import lfilter

import strode
from strode.content.tones import phase
from strode.content.tones.gaps import KINDS, Beliefs, chances_of, kernels_of
from strode.content.tones.source import Tones
from strode.content.tones.weighing import weighed
from strode.data import Lattice
from strode.priors.drops import Drops
from strode.repair.plan import Plan
from strode.report.outline import outline_of
from strode.report.timeline import Track

GRID = Lattice.of()


def humming(rows, *tones, seed=0):
    """Rough noise in two channels, with tones of the given cycles a row and amplitude, which wander a little."""
    rng = np.random.default_rng(seed)
    values = lfilter([1], [1, -0.7], rng.standard_normal((rows, 2)), axis=0)
    ticks = np.arange(rows) + 0.3 * np.sin(np.arange(rows) / 2000)
    return values + sum(
        size * np.cos(2 * np.pi * cycles * ticks[:, None] + rng.uniform(0, 6, 2)) for cycles, size in tones
    )


def without(values, losses):
    """And the first row after each loss."""
    kept = np.delete(np.arange(len(values)), [row + extra for row, size in losses.items() for extra in range(size)])
    return values[kept], np.searchsorted(kept, list(losses))


def by_tones_alone(values, breaks=None):
    """Each gap's posterior, (row, samples lost)."""
    breaks = np.arange(len(values)) == 0 if breaks is None else breaks
    flat = np.zeros((len(values), GRID.size), np.float32)
    if (tones := Tones.of_evidence(values, breaks, flat, GRID, Drops(3e-4))) is None:
        return None
    evidence, law = tones.joined(flat, np.ones(len(values), bool), GRID, Drops(3e-4))
    joint = np.exp(evidence[:, 1:].astype(float)) * law.pmf(GRID)[1:]
    return joint / joint.sum(1, keepdims=True)


@pytest.mark.parametrize("chunk", [512, 14])
def test_the_chain_on_the_phase_equals_dense_matrix_products(chunk, monkeypatch):
    monkeypatch.setattr(phase, "CHUNK_STEPS", chunk)
    rng = np.random.default_rng(0)
    readings = rng.standard_normal((40, 2)) @ [1, 1j]
    turning = kernels_of(1.1)
    kernels = rng.dirichlet(np.ones(len(turning)), 40) @ turning * phase.wander(0.01)

    def total(kernels):
        chances = np.full(phase.BINS, 1 / phase.BINS)
        for kernel, reading in zip(np.fft.irfft(kernels), readings, strict=True):
            chances = sum(np.roll(chances, turn) * chance for turn, chance in enumerate(kernel))
            chances = chances * np.exp((reading * phase.CIRCLE.conj()).real)
        return np.log(chances.sum())

    assert phase.log_likelihood(readings[:, None], kernels[:, None]) == pytest.approx(total(kernels), abs=1e-4)
    found = np.log(phase.likelihoods_of(phase.turn_spectra(readings, kernels), turning))
    for step in (1, 13, 14, 39):
        exact = [total(np.where(np.arange(40)[:, None] == step, kernel, kernels)) for kernel in turning[:4]]
        np.testing.assert_allclose(np.diff(found[step, :4]), np.diff(exact), atol=1e-4)


def test_a_step_turns_by_the_sum_of_its_gaps():
    turning, rows = kernels_of(0.9), np.array([2, 3, 5, 17])
    chances = np.random.default_rng(0).dirichlet(np.ones(len(KINDS)), len(rows))
    beliefs = Beliefs(rows, chances, chances_of(0.01))
    each = beliefs.on_every_row(18).chances @ turning
    whole, others, step = beliefs.by_step(turning, 4, 5)
    np.testing.assert_array_equal(step, [1, 1, 1, 4])
    np.testing.assert_allclose(whole[1:], each[2:].reshape(4, 4, -1).prod(1))
    np.testing.assert_allclose(others * each[rows], whole[step])


@pytest.mark.parametrize("seed", range(3))
def test_two_tones_give_the_size_that_one_cannot(seed):
    """The first has a period of 5 rows, so it takes 7 samples for 2, and cannot see 5 at all."""
    values, after = without(humming(5000, (0.2, 0.8), (0.37, 0.6), seed=seed), {1200: 7, 2500: 5, 3900: 1})
    posterior = by_tones_alone(values)
    near = np.array([posterior[row - 32 : row + 33, 1:].sum(0) for row in after])
    np.testing.assert_array_equal(near.argmax(1) + 1, [7, 5, 1])
    assert (near.sum(1) > 0.9).all() and posterior[:, 1:].sum() < 4


@pytest.mark.parametrize("damping", [0.95, 0.998, 0.9995])
def test_a_resonance_is_no_clock(damping):
    noise = np.random.default_rng(1).standard_normal((8000, 2))
    ringing = lfilter([1], [1, -2 * damping * np.cos(1.0), damping**2], noise[:, :1], axis=0)
    posterior = by_tones_alone(ringing / ringing.std() + 0.3 * noise[:, 1:])
    assert posterior is None or np.convolve(posterior[:, 1:].sum(1), np.ones(65)).max() < 0.9


@pytest.mark.parametrize("habit", ["fades", "reverses", "restarts"])
def test_what_a_tone_does_by_itself_is_no_loss(habit):
    values, rows = humming(6000, (0.2, 1.0), (0.3, 1.0)), np.arange(6000)
    noise = humming(6000, (0.2, 0.0), (0.3, 0.0))
    hum, breaks = values - noise, rows == 0
    if habit == "reverses":
        hum[3000:] *= -1
    else:
        hum[3000:] = np.roll(hum, 1, axis=0)[3000:]
        hum[2600:3400] *= habit != "fades"
        breaks[3000] = habit == "restarts"
    assert np.convolve(by_tones_alone(noise + hum, breaks)[1:, 1:].sum(1), np.ones(65)).max() < 0.5


@pytest.fixture(scope="module")
def faint():
    values, after = without(humming(5000, (60 / 256, 0.45)), {1500: 1, 3600: 1})
    return pd.DataFrame(values, columns=["left", "right"]), after


@pytest.fixture(scope="module")
def timing(faint):
    return strode.retime(faint[0], rate=256, gaps="drops", effort=0)


def test_a_sure_loss_at_an_unsure_row_is_one_event(faint, timing):
    events, after = timing.events, faint[1]
    assert timing.verdict == "faulty" and events["size"].tolist() == [1, 1]
    assert (events.row_low <= after).all() and (after <= events.row_high).all()
    assert (events.probability > 0.9).all() and timing.p_lost.max() < 0.8
    np.testing.assert_array_equal(np.flatnonzero(timing.lost_est), events.row)
    assert f"or another from row {events.row_low[0] + 1:,} to row {events.row_high[0] + 1:,}" in timing.summary()
    assert "a steady tone at 60 Hz" in timing.summary()


def test_a_tone_holds_drift_down(timing):
    low, high = timing.time_low[-1] * 256, timing.time_high[-1] * 256
    assert 4997 <= low <= 4999 <= high < 5020


def test_a_repair_marks_the_span_in_which_rows_may_be_misplaced(faint, timing):
    raw = mne.io.RawArray(faint[0].to_numpy().T, mne.create_info(2, 256.0), verbose=False)
    repaired = strode.resample(raw, gaps="drops", effort=0)
    assert repaired.n_times == 5000
    notes = repaired.annotations[repaired.annotations.description == "BAD_near_loss"]
    lost = np.array([1500, 3600]) / 256
    assert (notes.onset <= lost).all() and (lost < notes.onset + notes.duration).all() and notes.duration.max() < 0.3
    own = timing.to_annotations()
    np.testing.assert_allclose(own.onset * 256, timing.events.row_low - 1, atol=0.01)
    np.testing.assert_allclose((own.onset + own.duration) * 256, timing.events.row_high, atol=0.01)


def test_a_long_stream_is_screened_by_its_tone():
    values, after = without(humming(40_000, (60 / 256, 0.8)), {9000: 1, 31_000: 2})
    events = strode.retime(values, gaps="drops", effort=0).events
    assert events["size"].tolist() == [1, 2]
    assert (events.row_low <= after).all() and (after <= events.row_high).all()


@pytest.mark.parametrize("seed", range(8))
def test_any_short_or_spoiled_hum_gives_chances(seed):
    rng = np.random.default_rng(seed)
    rows, size = int(rng.integers(1024, 1400)), 10 ** rng.uniform(-0.7, 2)
    values = humming(rows, (rng.uniform(0.05, 0.5), size), seed=seed) * 10.0 ** rng.integers(-200, 200)
    values[rng.integers(rows, size=20), 0] = np.nan
    values[rows // 2 :, 1] *= seed % 2
    posterior = by_tones_alone(values, np.isin(np.arange(rows), [0, 1, rows - 1]))
    assert size < 2 if posterior is None else np.isfinite(posterior).all()


def test_a_line_that_says_nothing_earns_no_weight():
    values = humming(4000, (0.2, 1.0))
    ((tone, _),) = Tones.of_rare_losses(values, np.arange(4000) == 0).tones
    steps, beliefs = np.diff(values, axis=0, prepend=0), Beliefs(np.arange(0), KINDS[:0], chances_of(3e-4))
    assert weighed(replace(tone, carrier=1e-3 * tone.carrier), steps, beliefs) is None


@pytest.fixture(scope="module", params=["newest first", "interleaved"])
def rearranged(request):
    """A timing whose input's rows are not in the order of time, with one loss. And its span, in the order of time."""
    table = pd.DataFrame(without(humming(2600, (60 / 256, 0.5)), {1200: 1})[0], columns=["left", "right"])
    if request.param == "newest first":
        timing = strode.retime(table.assign(time=table.index / 256)[::-1], gaps="drops", effort=0)
    else:
        other = pd.DataFrame(humming(2599, (60 / 256, 0.5), seed=1), columns=table.columns)
        mixed = pd.concat([table.assign(id="a"), other.assign(id="b")]).sort_index(kind="stable")
        timing = strode.retime(mixed, by="id", rate=256, gaps="drops", effort=0)
    (event,) = timing._findings.events.itertuples()
    ends = np.array([event.row_low, event.row_high])
    low, high = 2598 - ends[::-1] if request.param == "newest first" else ends // 2
    assert low < 1200 < high
    return timing, low, high


def test_a_span_is_marked_in_the_order_of_time(rearranged):
    timing, low, high = rearranged
    marks = Plan(timing).marks()
    assert marks[marks.text == "BAD_near_loss"][["start", "stop"]].to_numpy().tolist() == [[low, high + 1]]


def test_a_span_is_drawn_in_the_order_of_time(rearranged):
    timing, low, high = rearranged
    times = timing._basis.times
    assert outline_of(timing).marks[["start", "stop"]].to_numpy()[0] == pytest.approx(times[[low - 1, high]] - times[0])
    start, stop = Track.of(timing).events["loss"][0] * 256
    assert (start, stop) == (pytest.approx(low, abs=1.5), pytest.approx(high + 1, abs=1.5))


def test_computed_stamps_leave_only_the_listed_losses_in_a_repair(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    values = without(humming(4099, (60 / 256, 0.5)), {1200: 1, 2900: 2})[0]
    pd.DataFrame(values, columns=["left", "right"]).assign(time_s=np.arange(4096) / 256).to_csv("in.csv", index=False)
    options = "--gaps", "drops", "--effort", 0, "--to-rate", 256, "--events", "events.csv"
    assert "4,099 rows at 256 Hz; 3 are invented" in command("resample", "in.csv", "-o", "out.edf", *options).stdout
    events, earlier = pd.read_csv("events.csv"), np.array([0, 1])
    notes = edfio.read_edf("out.edf").annotations
    for text, starts, stops in (
        ("BAD_loss", events.row, events.row + events["size"]),
        ("BAD_near_loss", events.row_low, events.row_high + events["size"]),
    ):
        marked = [(note.onset, note.onset + note.duration) for note in notes if note.text == text]
        np.testing.assert_allclose(256 * np.array(marked), np.c_[starts + earlier, stops + earlier], atol=0.01)


def test_two_rates_agree_on_a_loss_though_only_one_is_sure_of_its_row(tmp_path):
    rough = without(humming(1537, (60 / 256, 0.6)), {800: 1})[0]
    clear = without(humming(3074, (0.11, 30)), {1600: 2})[0]
    parts = ((rough[:, 0], 256), (rough[:, 1], 256), (clear[:, 0], 512))
    signals = [edfio.EdfSignal(values, rate, label=label) for label, (values, rate) in zip("abc", parts, strict=True)]
    edfio.Edf(signals).write(tmp_path / "in.edf")
    told = command("resample", tmp_path / "in.edf", "-o", tmp_path / "out.edf", "--effort", 0).stdout
    assert told.count("or another from") == 1 and "1 is invented" in told and "2 are invented" in told
    assert "other losses" not in told


@pytest.mark.parametrize("seed", [1, 4])
def test_hum_with_a_period_of_whole_rows_raises_no_alarm(seed):
    (result,) = strode.check(humming(8000, (0.2, 0.5), seed=seed))
    assert result.events.empty and result.timing.time_est[-1] < 8040


def test_a_slow_tone_does_not_vouch_for_single_losses():
    values = np.sin(0.2 * np.arange(4000.0))[:, None] + 0.01 * np.random.default_rng(0).standard_normal((4000, 1))
    tones = Tones.of_rare_losses(values, np.arange(4000) == 0)
    assert tones.noticed < 0.5 < Tones.of_rare_losses(humming(4000, (0.23, 2.0)), np.arange(4000) == 0).noticed
