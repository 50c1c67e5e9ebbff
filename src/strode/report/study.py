"""One page for many streams and files: a timeline of them all, then each one's findings, the worst first."""

import math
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
LISTED_EVENTS = LISTED_DROPOUTS = 10
MOST_LENGTH_RATIO = 100
"""A stream that is so much shorter than another would be a speck on its axis."""
NAMED_SOURCES = 3
KEPT_EVENTS = 100
"""Which events belong to a dropout is known only once the file's last stream is judged."""
BY_DATE, BY_FILE, BY_START = range(3)
OWN_START = "Each stream is shown from its own start, so what lines up here need not have happened together."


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
        timelines=_timelines([stream for stream in streams if stream["check"]._kept]),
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
        "number": number,
        "track": sketch and sketch.track,
        "name": result.stream if is_only_file and result.stream else result._name,
        "size": result._size,
        "reason": result._reason_beside_dropouts,
        "sampling": SAMPLING_WORDS.get(result.sampling or ""),
        "events": lines,
        "unlisted": len(unshared) - len(lines),
        "advice": sketch.advice if sketch else [],
        "timeline": _timeline([sketch.track], not result._dial) if sketch and len(result.events) else None,
    }


def _timelines(streams: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """One for all dates, one for each file whose streams share a clock, and as few as will show the rest."""
    stamped = Counter(stream["check"].file for stream in streams if stream["check"]._dial)
    groups: dict[tuple[int, str, float], list[dict[str, Any]]] = {}
    longest_of: dict[str, float] = {}
    for stream in sorted(streams, key=lambda stream: -stream["track"].length):
        result, track = stream["check"], stream["track"]
        if track.dial.date is not None:
            key = (BY_DATE, "By date", 0.0)
        elif result._dial and stamped[result.file] > 1:
            key = (BY_FILE, f"{result.file} has no dates. Its streams are shown by the clock that they share.", 0.0)
        else:
            unit = track.dial.unit
            if longest_of.get(unit, math.inf) > MOST_LENGTH_RATIO * track.length:
                longest_of[unit] = track.length
            key = (BY_START, f"No dates{' and no rate' * (unit != 's')}. {OWN_START}", -longest_of[unit])
        groups.setdefault(key, []).append(stream)
    timelines = []
    for (kind, caption, _), group in sorted(groups.items()):
        group.sort(key=lambda stream: stream["number"])
        timeline = _timeline([stream["track"] for stream in group], own_start=kind == BY_START)
        names = [stream["check"].stream if kind == BY_FILE else stream["name"] for stream in group]
        zone = f", in {timeline['zone']}." if timeline["zone"] else ", as each file writes it."
        timelines.append(timeline | {"streams": group, "names": names, "caption": caption + zone * (kind == BY_DATE)})
    return timelines


def _timeline(tracks: list[Track], own_start: bool) -> dict[str, Any]:
    axis, shifts = shared_axis(tracks, own_start)
    ticks, rest = axis.ticks()
    bars = [
        {kind: axis.path(spans, shift) for kind, spans in {"rows": track.rows, **track.events}.items()}
        for track, shift in zip(tracks, shifts, strict=True)
    ]
    return {"zone": axis.date and axis.date.tz, "ticks": ticks, "rest": rest, "bars": bars}
