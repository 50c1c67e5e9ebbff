"""One web page that shows a result and checks it."""

import base64
import io
import os
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from strode.analysis.content import content_of
from strode.data import FRAMES, Timing
from strode.data.summary import SAMPLING_WORDS, Dial, advice, event_lines, extent, headline, schedule, surest, trust
from strode.data.types import IRREGULAR
from strode.errors import WeakTimingWarning
from strode.io.atomic import whole_file
from strode.report.figures import close_ups, plot
from strode.report.findings import in_order
from strode.report.outline import LISTED, block_rows, excerpt, outline_of
from strode.report.overview import overview
from strode.report.self_check import self_check
from strode.report.strips import frame_strips
from strode.report.templates import render

LISTED_EVENTS = 200
CLOSE_UPS = 12
DOTS_PER_INCH = 130


def write_report(timing: Timing, path: str | os.PathLike[str], *, title: str = "Recording") -> None:
    """Write a self-contained HTML page with the verdict, the events, the figures and a self-check."""
    page = stream_page(timing, title)
    with whole_file(Path(path)) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def stream_page(timing: Timing, title: str) -> str:
    outline, layout, findings, dial = outline_of(timing), timing._layout, timing._findings, Dial.of(timing)
    ranked, silent = outline.ranked, outline.silent
    lengths, video = np.diff(silent)[:, 0] + 1, layout.template.kind == FRAMES
    decimals = max(0, 1 - int(np.floor(np.log10(layout.step))))
    tested = range(len(timing))[max(0, (len(timing) - block_rows(timing)) // 2) :][: block_rows(timing)]
    held = in_order(timing) if len(silent) and len(tested) == len(timing) else None

    def describe(row: pd.Series) -> dict[str, object]:
        label = layout.template.labels[int(row.sequence)] if layout.template.by else None
        when = f"{row.time_est:.{decimals}f}" if dial.date is None else dial.moment(row.time_est)
        return {**{str(name): cell for name, cell in row.items()}, "label": label, "when": when}

    def at(place: int) -> dict[str, object]:
        first, part = excerpt(timing, place, place)
        return describe((in_order(part, first) if held is None else held).iloc[place - first])

    shown, pictures = ranked.head(CLOSE_UPS), None
    if len(shown) and timing.columns:
        pictures = _embedded(frame_strips(timing, shown.index.to_numpy()) if video else close_ups(timing, shown))
    return render(
        "page.html",
        title=title,
        timing=timing,
        by=layout.template.by,
        video=video,
        weak=any(isinstance(warning, WeakTimingWarning) for warning in timing._warnings),
        steady=timing.sampling != IRREGULAR,
        time_heading="Date" if dial.date is not None else f"Time ({timing.unit})",
        check=self_check(timing._part(tested.start, tested.stop)),
        tested=tested if len(tested) < len(timing) else None,
        schedule=dict.fromkeys([*schedule(timing), SAMPLING_WORDS[timing.sampling]]),
        headline=headline(findings),
        events=event_lines(timing, surest(findings.events, LISTED_EVENTS)),
        event_count=len(findings.events),
        extent=extent(timing),
        trust=trust(timing),
        advice=advice(timing),
        clocks=findings.grounds.clocks,
        hinted=bool({"stamps", "counter", "anchors", "missing", "duration"} & {*findings.grounds.given}),
        markers=layout.markers,
        trained=any(source.needs_training for source in content_of(timing).surveyed.sources.values()),
        asked=findings.grounds.information is not None,
        overview=_embedded(overview(timing)),
        main=_embedded(plot(timing)) if timing.columns else None,
        close_ups=pictures,
        ranked=[describe(row) for _, row in ranked.astype(object).iterrows()],
        ranked_count=outline.ranked_count,
        silent=[(*map(at, silent[i]), lengths[i]) for i in np.argsort(-lengths, kind="stable")[:LISTED]],
        silent_count=len(silent),
        silent_share=lengths.sum() / len(timing),
    )


def _embedded(figure: Figure) -> str:
    picture = io.BytesIO()
    with warnings.catch_warnings():
        # A column's name may be in a script that the font lacks. The summary above the figures has it as text.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(picture, format="png", dpi=DOTS_PER_INCH)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
