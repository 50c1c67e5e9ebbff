import re

import matplotlib.dates
import numpy as np
import pandas as pd
import pytest
from command import strode as command
from pages import Page
from recordings import at_random, lossy, tones, with_a_rest, without

import strode
from strode.analysis import dataset
from strode.data.rests import silent_stretches
from strode.report.outline import outline_of
from strode.report.overview import overview
from strode.report.self_check import self_check


def test_the_command_writes_one_self_contained_page_that_lists_the_losses(folder):
    ticks = without(400, 100, 250, 251)
    dates = pd.Timestamp("2024-03-01 08:00") + pd.to_timedelta(ticks // 10, "s")
    pd.DataFrame(tones(ticks)).assign(when=dates).to_csv("in.csv", index=False)
    command("retime", "in.csv", "-o", "out.csv", "--model", "model", "--stamps", "when", "--report", "page.html")
    page = Page(folder / "page.html")
    assert len(page.links) == 3 and all(link.startswith("data:image/png;base64,") for link in page.links)
    assert re.search(r"1 250 2024-03-01 08:00:25\S* over 99% 2 .* 2 101 2024-03-01 08:00:10\S* over 99% 1 ", page.text)
    assert "rows were hidden" in page.text and "nor anything that was read from the hints" in page.text
    assert "timing Faulty: 3 samples lost at 2 places. Where What happened Before row 101, at 2024-03-01" in page.text


def test_users_text_stays_text(tmp_path, drops_model):
    markup = "<script>alert(1)</script> $x_$"
    table = pd.DataFrame(lossy(120)[0]).assign(**{markup: [markup] * 60 + ["<b>two"] * 60})
    strode.write_report(drops_model.infer(table, by=markup), tmp_path / "page.html", title=markup)
    page = Page(tmp_path / "page.html")
    assert "script" not in page.tags and f"{markup}: recovered timing" in page.text and "<b>two" in page.text


def test_the_self_check_finds_hidden_rows_in_a_clear_signal(drops_model):
    check = self_check(drops_model.infer(lossy(1500)[0]))
    assert check.own_model and check.places > 50 and check.strode > 0.95 > check.places / check.gaps


def test_the_self_check_fails_on_noise_and_the_page_warns(tmp_path, drops_model):
    with pytest.warns(strode.WeakTimingWarning):
        timing = drops_model.infer(np.random.default_rng(0).standard_normal((500, 3)))
    check = self_check(timing)
    assert not check.own_model and check.strode < check.places / check.gaps + 0.05
    strode.write_report(timing, tmp_path / "page.html")
    assert "These times rest on the gap law alone" in Page(tmp_path / "page.html").text


def test_the_overview_shows_several_channels_and_marks_each_event_in_time(drops_model):
    ticks = without(600, 100, 101, range(300, 400))
    signal, clock = overview(drops_model.infer(tones(ticks), stamps=ticks / 50, counter=ticks)).axes
    assert len(signal.lines) == 3 and len(clock.lines) == 1
    for panel in (signal, clock):
        np.testing.assert_allclose([line[0, 0] for line in panel.collections[-1].get_segments()], [99 / 50, 299 / 50])


def test_a_rest_is_reported_as_a_silent_stretch(drops_model):
    (stretch,) = silent_stretches(drops_model.infer(with_a_rest(np.arange(900.0), 400, 600))._basis.vague)
    np.testing.assert_allclose(stretch, [400, 600], atol=25)


def test_a_few_rows_at_random_times_make_a_page(tmp_path, poisson_model):
    strode.write_report(poisson_model.infer(at_random(3)[0]), tmp_path / "page.html")
    text = Page(tmp_path / "page.html").text
    assert "too few unbroken rows" in text and "Longest gaps" in text


def test_the_plot_draws_the_chosen_column_at_its_recovered_times(drops_model):
    rows = lossy(50)[0]
    timing = drops_model.infer(rows)
    drawn = [line.get_xydata() for axes in strode.plot(timing, column=1).axes for line in axes.lines]
    assert any(np.array_equal(points, np.c_[timing.time_est, rows[:, 1]]) for points in drawn)
    with pytest.raises(strode.StrodeError, match="no signal column"):
        strode.plot(timing, column="speed")


def stamped(ticks, start="2024-03-01 08:00"):
    return pd.DataFrame(tones(ticks)).assign(when=pd.Timestamp(start) + pd.to_timedelta(ticks * 60, "s"))


def test_figures_and_the_summary_show_dates():
    (result,) = strode.check(stamped(without(300, 100, 101)))
    clock = overview(result.timing).axes[1]
    (mark,) = clock.collections[-1].get_segments()
    assert mark[0, 0] == pytest.approx(matplotlib.dates.date2num(pd.Timestamp("2024-03-01 09:39")), abs=1e-8)
    assert "from 2024-03-01 08:00:00 to 12:59:00" in strode.plot(result.timing).axes[0].get_title("left")
    assert "The rows run from 2024-03-01 08:00:00 to 12:59:00." in result.timing.summary()
    assert "298 rows 1 min apart, from 2024-03-01 08:00:00 to 12:59:00: 2 samples lost" in result.summary()
    assert result.to_dict().items() >= {"start": "2024-03-01T08:00:00", "end": "2024-03-01T12:59:00"}.items()


def test_a_long_stream_is_drawn_a_block_at_a_time(tmp_path, monkeypatch):
    ticks = without(45_000, 100, 20_001, range(30_000, 30_100))
    table = stamped(ticks)
    table.loc[41_234, 0] = 99
    whole = outline_of(strode.check(table)[0].timing)
    monkeypatch.setattr(dataset, "BLOCK_ROWS", 20_000)
    timing, loaded, load = strode.check(table)[0].timing, [], dataset.Dataset.loaded
    monkeypatch.setattr(dataset.Dataset, "loaded", lambda *span: loaded.append(span[2] - span[1]) or load(*span))
    strode.write_report(timing, tmp_path / "page.html")
    outline = outline_of(timing)
    assert max(loaded) == 20_001 and outline.most[0].max() == 99 and outline.most.lead.abs().max() < 1e-3
    assert [*outline.ranked.row] == [*whole.ranked.row] == [29_999, 101, 20_001]
    np.testing.assert_allclose(outline.marks[["start", "stop"]] / 60, [(99, 101), (20_000, 20_002), (29_999, 30_100)])
    np.testing.assert_allclose(outline.first.time, 60 * ticks[outline.first.place], atol=1e-3)
    assert "in rows 12,450 to 32,449" in Page(tmp_path / "page.html").text


def test_a_table_with_its_newest_row_first_is_told_in_its_own_rows():
    summary = strode.check(stamped(without(3000, 100))[::-1])[0].timing.summary()
    assert "After row 2,899, at 2024-03-01 09:41:00: 1 sample lost" in summary and "Duration: 179940 seconds" in summary
