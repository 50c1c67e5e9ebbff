"""A result in words: the verdict and the events, how far to trust them, and what would help."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from strode.data.recording import counted
from strode.data.verdict import FAULTY, LEAST_NOTICED, SOUND, WEAK, Findings, Grounds

if TYPE_CHECKING:
    from strode.data.timing import Timing

LISTED_EVENTS = 5
GRADES = ((0.75, "strong"), (0.3, "moderate"), (WEAK, "weak"))
CLOCK_WORDS = {"stamps": "the stamps", "counter": "the counter", "missing": "the given total"}
RUN_WORDS = {"filler": "standing in for lost samples", "duplicate": "sent twice", "order": "out of order"}
PARAMETER_WORDS = {
    "spell rows": "losses come in spells of about {:,.0f} rows",
    "spread": "gaps vary by {:.0%}",
    "short": "a tenth are under {:.2f} mean gaps",
    "median": "half under {:.2f}",
    "long": "a tenth over {:.2f}",
    "branching": "each row triggers {:.2f} more",
    "memory": "excitement fades over {:.1f} mean gaps",
}
FEWEST_UNPLACED = 2.0


def summarise(timing: Timing) -> str:
    events = timing._basis.findings.events
    lines = [f"{timing.verdict.capitalize()}: {headline(timing._basis.findings)}."]
    lines += [f"  {where}: {what}." for where, what in event_lines(timing, surest(events, LISTED_EVENTS))]
    if len(events) > LISTED_EVENTS:
        lines.append(f"  And {len(events) - LISTED_EVENTS:,} more, which --events lists.")
    lines += [*extent(timing), *trust(timing), *(f"What would help: {words}." for words in advice(timing))]
    return "\n".join([*lines, *(f"Note: {note}." for note in timing.notes)])


def headline(findings: Findings) -> str:
    """The grounds for the verdict, as one clause."""
    events, (clocks, noticed, _, steady) = findings
    if findings.verdict == FAULTY:
        return "; ".join(_total(str(kind), own) for kind, own in events.groupby("kind", sort=False))
    if not steady:
        return "the rows come at no steady rate, so a loss cannot be told from a long gap"
    if findings.verdict == SOUND:
        shown_by = _clocks(findings.grounds) if clocks else f"the signal at {noticed:.0%} of places"
        return f"no fault was found, and a lost sample would show in {shown_by}"
    places = f"at only {noticed:.0%} of places" if noticed else "neither in the signal nor in any clock"
    return f"no fault was found, but a lost sample {'would' if noticed is not None else 'may'} show {places}"


def _total(kind: str, events: pd.DataFrame) -> str:
    sizes = events["size"]
    if kind == "loss":
        lost = counted(int(sizes.fillna(1).sum()), "sample")
        return f"{'at least ' * sizes.hasnans}{lost} lost at {counted(len(events), 'place')}"
    if kind in RUN_WORDS:
        return f"{counted(int(sizes.sum()), 'row')} {RUN_WORDS[kind]}"
    return counted(len(events), "jump" if kind == "step" else "change") + (
        " of the clock" if kind == "step" else " of rate"
    )


def surest(events: pd.DataFrame, most: int) -> pd.DataFrame:
    """The surest and largest, in the order of their rows. Every kind gets a turn before any gets a second."""
    ranked = events.assign(sure=events.probability.round(1), extent=events["size"].abs().fillna(np.inf))
    ranked = ranked.sort_values(["sure", "extent"], ascending=False)
    return events.loc[ranked.groupby("kind").cumcount().sort_values(kind="stable").index[:most]].sort_index()


def event_lines(timing: Timing, events: pd.DataFrame) -> list[tuple[str, str]]:
    """Where each event is, with rows counted from 1, and what happened."""
    lines = []
    for row, _, kind, size, probability in events.itertuples(index=False):
        doubt = f" ({probability:.0%} sure)" if probability > 0.5 else " (here or on a row nearby)"
        doubt *= probability <= 0.99
        place = timing._basis.recording.describe_row(row)
        where = f"{'From' if kind in RUN_WORDS else 'Before'} {place}"
        lines.append(
            (where + f", at {moment(timing, row)}" * (timing.rate is not None), happened(timing, kind, size) + doubt)
        )
    return lines


def moment(timing: Timing, row: int) -> str:
    """A row's time as the user's own clock would show it, to a tick."""
    if timing.datetime_est is not None:
        return str(timing.datetime_est[row].isoformat(" ", "milliseconds" if timing._basis.step < 1 else "seconds"))
    decimals = max(0, -int(np.floor(np.log10(timing._basis.step))))
    return f"{timing.time_est[row]:.{decimals}f} {'s' if timing.rate else 'steps'}"


def happened(timing: Timing, kind: str, size: float) -> str:
    if kind in RUN_WORDS:
        return f"{counted(int(size), 'row')} {RUN_WORDS[kind]}"
    if kind == "rate":
        return f"the rate changes to {size:.5g} Hz"
    if np.isnan(size):
        return "a gap of unknown length" if kind == "loss" else "the clock restarts"
    if kind == "step":
        return f"the clock jumps {'forward' if size > 0 else 'back'} by {span(abs(size))}"
    return f"{counted(int(size), 'sample')} lost" + (f", or {span(size / timing.rate)}" if timing.rate else "")


def span(seconds: float) -> str:
    size, unit = next(
        pair for pair in ((3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"), (0, "")) if seconds >= pair[0]
    )
    return f"{seconds / size:.3g} {unit}" if size else f"{seconds * 1e3:.3g} ms"


def extent(timing: Timing) -> list[str]:
    recording, sequences = timing._basis.recording, int(np.isnan(timing.gap_est).sum())
    size = recording.describe(len(timing), f" in {sequences:,} sequences" if sequences > 1 else "")
    ends = np.cumsum(recording.lengths)
    starts, lasts = recording.input_rows[ends - recording.lengths], recording.input_rows[ends - 1]
    longest = (timing.time_est[lasts] - timing.time_est[starts]).argmax()
    start, last = starts[longest], lasts[longest]
    duration, widest = timing.time_est[last] - timing.time_est[start], timing.time_high[last] - timing.time_low[start]
    shortest = max(0.0, timing.time_low[last] - timing.time_high[start])
    bounds = f"{shortest:.6g} to {widest:.6g}" if np.isfinite(widest) else f"from {shortest:.6g}, with no upper end"
    details = [
        words.format(timing.law_parameters[k]) for k, words in PARAMETER_WORDS.items() if k in timing.law_parameters
    ]
    return [
        f"Retimed {size}.",
        f"{'Longest sequence' if sequences > 1 else 'Duration'}: {duration:.6g} {timing.unit} (90% interval {bounds}).",
        f"Gap law: {timing.law}" + (f" ({'; '.join(details)})." if details else "."),
    ]


def trust(timing: Timing) -> list[str]:
    events, grounds = timing._basis.findings
    grade = next((word for least, word in GRADES if timing.carried >= least), "next to none")
    lines = [f"Timing in the content: {grade}, {timing.carried:.0%} of what true gaps would tell about hidden rows."]
    if timing.p_lost is None:
        return lines
    alone = "" if grounds.noticed is None else f"the signal alone would show it at {grounds.noticed:.0%} of places"
    clocks = f"it would show in {_clocks(grounds)}" if grounds.clocks else "no clock would show it"
    lines.append(f"If one more sample were lost: {', and '.join(filter(None, [clocks, alone]))}.")
    unplaced = timing.p_lost.sum() - events.probability[events.kind == "loss"].sum()
    if not grounds.clocks and timing.carried >= WEAK and (events.kind == "loss").any() and unplaced >= FEWEST_UNPLACED:
        lines.append(
            f"About {unplaced:,.0f} more places may have lost samples, each too faintly to be named. "
            "The duration allows for them, and p_lost ranks them."
        )
    return lines


def advice(timing: Timing) -> list[str]:
    clocks, noticed, given, steady = timing._basis.findings.grounds
    ideas = [] if timing.rate else ["--rate would put the times in seconds"]
    if not steady:
        return ideas + ["--stamps or --anchors would stop the times from drifting"] * (
            not {"stamps", "anchors"} & {*given}
        )
    if not clocks and (noticed or 0) < LEAST_NOTICED:
        flags = "a counter, or measured and finer stamps," if "stamps" in given else "--stamps, --counter or --missing"
        ideas.insert(0, f"{flags} would show the losses that the signal cannot")
    return ideas


def _clocks(grounds: Grounds) -> str:
    return " and ".join(CLOCK_WORDS.get(name, f"--{name}") for name in grounds.clocks)
