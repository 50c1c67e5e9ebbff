"""One page for many streams and files: a timeline of them all, then each one's findings, the worst first."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from strode.checking import Check
from strode.data.dropouts import longest
from strode.data.recording import counted
from strode.data.summary import SAMPLING_WORDS, advice, event_lines, surest
from strode.data.verdict import FAULTY, SOUND, UNSURE, UNUSABLE
from strode.report.colours import EVENT_STYLES
from strode.report.templates import render
from strode.report.timeline import WIDTH, Track, shared_axis

WORST_FIRST = (UNUSABLE, FAULTY, UNSURE, SOUND)
LISTED_EVENTS, LISTED_DROPOUTS = 10, 20
NAMED_SOURCES = 3
KEPT_EVENTS = 100
"""Which events belong to a dropout is known only once the file's last stream is judged."""
CAPTIONS = {
    "dates": "By date, as each file writes it.",
    "zoned": "By date. These files name their time zones, and all are shown in {zone}.",
    "file": "No dates. These streams share their file's clock, and are shown by it.",
    "s": "No dates. Each stream is shown from its own start, so what lines up here need not have happened together.",
    "steps": "No dates and no rate. Each stream is shown in steps from its own start.",
}


class Sketch(NamedTuple):
    """What the page needs of a timing. Its size does not grow with the stream."""

    track: Track
    lines: dict[int, tuple[str, str]]
    """Where the surest events are and what happened, by their index."""
    advice: list[str]


def part_of_page(result: Check, is_only_stream: bool, is_only_file: bool) -> Sketch | str:
    """A lone stream gets a whole page of its own."""
    timing = result.timing
    assert timing is not None
    if is_only_stream and is_only_file:
        from strode.report.page import stream_page

        return stream_page(timing, Path(result.file or "").name)
    events = surest(result.events, KEPT_EVENTS)
    return Sketch(Track.of(timing), dict(zip(events.index, event_lines(timing, events), strict=True)), advice(timing))


def study_page(checks: Sequence[Check], sources: Sequence[str]) -> str:
    if isinstance(checks[0]._kept, str):
        return checks[0]._kept
    files = {result.file: result._dropouts for result in checks}
    streams = [_findings(result, number, len(files) == 1) for number, result in enumerate(checks)]
    ranked = sorted(streams, key=lambda stream: _rank(stream["check"]))
    counts = Counter(result.verdict for result in checks)
    kinds = {kind for result in checks for kind in result.events.kind.unique()}
    return render(
        "study.html",
        title=", ".join(sources[:NAMED_SOURCES]) + " and others" * (len(sources) > NAMED_SOURCES),
        size=f"{counted(len(checks) - counts[UNUSABLE], 'stream')} in {counted(len(files), 'file')}",
        counts={verdict: counts[verdict] for verdict in WORST_FIRST if counts[verdict]},
        timelines=_timelines([stream for stream in streams if stream["check"]._kept], len(files) == 1),
        legend={kind: style for kind, style in EVENT_STYLES.items() if kind in kinds},
        width=WIDTH,
        dropouts=[(file, longest(found, LISTED_DROPOUTS), len(found)) for file, found in files.items() if found],
        unusable=[stream for stream in ranked if stream["check"].verdict == UNUSABLE],
        streams=[stream for stream in ranked if stream["check"].verdict != UNUSABLE],
    )


def _rank(result: Check) -> tuple[int, float, int]:
    """Within a verdict, by the share of samples that are lost, and then by the number of events."""
    stood_in = result.events["size"][result.events.kind == "filler"].sum()
    share = (result.lost + stood_in) / max(1, result.rows + result.lost)
    return WORST_FIRST.index(result.verdict), -share, -len(result.events)


def _findings(result: Check, number: int, is_only_file: bool) -> dict[str, Any]:
    sketch, unshared, lines = result._kept, result._unshared, []
    if sketch and len(unshared):
        lines = [
            sketch.lines[index] for index in surest(unshared[unshared.index.isin(sketch.lines)], LISTED_EVENTS).index
        ]
    return {
        "check": result,
        "id": f"s{number}",
        "name": result.stream if is_only_file and result.stream else result._name,
        "size": result._size,
        "reason": result._reason_beside_dropouts,
        "sampling": SAMPLING_WORDS.get(result.sampling or ""),
        "events": lines,
        "unlisted": len(unshared) - len(lines),
        "advice": sketch.advice if sketch else [],
        "timeline": _timeline([sketch.track], not result._dial) if sketch and len(result.events) else None,
    }


def _timelines(streams: list[dict[str, Any]], is_only_file: bool) -> list[dict[str, Any]]:
    """One for each kind of time, since those cannot be set beside each other."""
    groups: dict[str, list[dict[str, Any]]] = {kind: [] for kind in CAPTIONS}
    for stream in streams:
        dial = stream["check"]._kept.track.dial
        if dial.date is not None:
            groups["zoned" if dial.date.tz else "dates"].append(stream)
        else:
            groups["file" if is_only_file and stream["check"]._dial else dial.unit].append(stream)
    return [
        _timeline([stream["check"]._kept.track for stream in group], kind != "file", CAPTIONS[kind])
        | {"streams": group}
        for kind, group in groups.items()
        if group
    ]


def _timeline(tracks: list[Track], own_start: bool, caption: str = "") -> dict[str, Any]:
    axis, shifts = shared_axis(tracks, own_start)
    ticks, rest = axis.ticks()
    bars = [
        {kind: axis.path(spans, shift) for kind, spans in {"rows": track.rows, **track.events}.items()}
        for track, shift in zip(tracks, shifts, strict=True)
    ]
    return {"caption": caption.format(zone=axis.date and axis.date.tz), "ticks": ticks, "rest": rest, "bars": bars}
