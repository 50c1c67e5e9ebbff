"""One web page that shows a result and checks it."""

import base64
import io
import os
import warnings
from pathlib import Path

import jinja2
import numpy as np
from matplotlib.figure import Figure

from strode.analysis.content import content_of
from strode.data import FRAMES, Timing, basis_of
from strode.data.rests import silent_stretches
from strode.data.summary import advice, event_lines, extent, headline, surest, trust
from strode.data.timing import DATE_COLUMN
from strode.errors import WeakTimingWarning
from strode.io.atomic import whole_file
from strode.report.figures import close_ups, plot
from strode.report.findings import in_order, ranked_gaps
from strode.report.overview import overview
from strode.report.self_check import self_check
from strode.report.strips import frame_strips

LISTED, LISTED_EVENTS = 40, 200
CLOSE_UPS = 12
DOTS_PER_INCH = 130


def write_report(timing: Timing, path: str | os.PathLike[str], *, title: str = "Recording") -> None:
    """Write a self-contained HTML page with the verdict, the events, the figures and a self-check."""
    page = _page(timing, title)
    with whole_file(Path(path)) as draft:
        draft.write_text(page, encoding="utf-8", errors="replace")


def _page(timing: Timing, title: str) -> str:
    basis, rows = basis_of(timing), in_order(timing)
    ranked, silent = ranked_gaps(timing), silent_stretches(basis.vague)
    lengths, video = np.diff(silent)[:, 0] + 1, basis.recording.kind == FRAMES
    decimals = max(0, 1 - int(np.floor(np.log10(basis.step))))

    def describe(place: int) -> dict[str, object]:
        row = rows.iloc[place]
        label = basis.recording.labels[row.sequence] if basis.recording.by else None
        when = row[DATE_COLUMN].isoformat(" ") if DATE_COLUMN in row else f"{row.time_est:.{decimals}f}"
        return {**{str(name): cell for name, cell in row.items()}, "label": label, "when": when}

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader("strode.report", ""), autoescape=True, undefined=jinja2.StrictUndefined
    )
    templates.filters |= {"count": "{:,.0f}".format, "percent": "{:.0%}".format, "short": "{:.4g}".format}
    return templates.get_template("page.html").render(
        title=title,
        timing=timing,
        by=basis.recording.by,
        video=video,
        weak=any(isinstance(warning, WeakTimingWarning) for warning in timing._warnings),
        steady=timing.p_lost is not None,
        time_heading="Date" if timing.datetime_est is not None else f"Time ({timing.unit})",
        check=self_check(timing),
        headline=headline(basis.findings),
        events=event_lines(timing, surest(basis.findings.events, LISTED_EVENTS)),
        event_count=len(basis.findings.events),
        extent=extent(timing),
        trust=trust(timing),
        advice=advice(timing),
        clocks=basis.findings.grounds.clocks,
        hinted=bool({"stamps", "counter", "anchors", "missing", "duration"} & {*basis.findings.grounds.given}),
        markers=basis.markers,
        trained=any(source.needs_training for source in content_of(timing).surveyed.sources.values()),
        asked=basis.findings.grounds.information is not None,
        overview=_embedded(overview(timing)),
        main=_embedded(plot(timing)) if timing.columns else None,
        close_ups=_embedded((frame_strips if video else close_ups)(timing, ranked[:CLOSE_UPS]))
        if len(ranked) and timing.columns
        else None,
        ranked=[describe(place) for place in ranked[:LISTED]],
        ranked_count=len(ranked),
        silent=[(*map(describe, silent[i]), lengths[i]) for i in np.argsort(-lengths, kind="stable")[:LISTED]],
        silent_count=len(silent),
        silent_share=lengths.sum() / len(rows),
    )


def _embedded(figure: Figure) -> str:
    picture = io.BytesIO()
    with warnings.catch_warnings():
        # A column's name may be in a script that the font lacks. The summary above the figures has it as text.
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure.savefig(picture, format="png", dpi=DOTS_PER_INCH)
    return "data:image/png;base64," + base64.b64encode(picture.getvalue()).decode()
