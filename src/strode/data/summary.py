"""A result in words: the verdict and the events, how far to trust them, and what would help."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pandas as pd

from strode.data.events import MOST_DISPLACED
from strode.data.recording import counted
from strode.data.stream import UNKNOWN_DATE
from strode.data.types import BURSTS, IRREGULAR, STEADY, Floats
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
SAMPLING_WORDS = {
    STEADY: "The rows come at one steady rate.",
    BURSTS: "The rows come in bursts at one rate. The pauses between them recur on a schedule, and are no losses.",
    IRREGULAR: "The rows come at irregular times, so they have no rate, and a long gap is no loss.",
}
DAY = 86_400
UNITS = ((DAY, "days"), (3600, "h"), (60, "min"), (1, "s"), (1e-3, "ms"))
SLOWEST_HERTZ = 0.02
"""A slower rate is told as the time between rows."""
FEWEST_UNPLACED = 2.0
MOST_SHOWN_CHANCE = 0.975
"""A surer event is told without its probability."""
ENDLESS = "with no upper end, since neither the signal nor a clock can measure the longest gap"


class Dial(NamedTuple):
    """Shows a `time_est` as the user's own clock would, to a tick of length `step`. `date` is that at `origin`."""

    step: float = 1e-3
    unit: str = "s"
    origin: float = 0.0
    date: pd.Timestamp | None = None

    @classmethod
    def of(cls, timing: Timing) -> Dial:
        layout = timing._layout
        clock, started = layout.clock, layout.stream.header.start
        # A header's date is that of time 0, unless the user gave a clock in the place of the format's.
        if started and started.date() != UNKNOWN_DATE and timing.rate and (clock is None or clock.monotonic):
            return cls(layout.step, date=pd.Timestamp(started))
        return cls(layout.step, "s" if timing.rate else timing.unit, layout.origin, clock.date if clock else None)

    def date_at(self, time: float) -> pd.Timestamp | None:
        return None if self.date is None else self.date + np.timedelta64(round((time - self.origin) * 1e6), "us")

    def moment(self, time: float) -> str:
        if (date := self.date_at(time)) is not None:
            is_fine = self.step < 1 - 1e-6
            # Timestamp.round refuses a local time that the end of summer time repeats.
            date += np.timedelta64(500, "us" if is_fine else "ms")
            return str(date.isoformat(" ", "milliseconds" if is_fine else "seconds"))
        return f"{time:.{max(0, -int(np.floor(np.log10(self.step * (1 + 1e-6)))))}f} {self.unit}"

    def between(self, start: float, stop: float) -> str:
        """Over a minute or more, dates are to the second. A day is named once."""
        dial = self if self.date is None or stop - start < 60 else self._replace(step=1)
        first, last = dial.moment(start), dial.moment(stop)
        return f"from {first} to {last if self.date is None else last.removeprefix(first.split()[0] + ' ')}"


def summarise(timing: Timing) -> str:
    events = timing._findings.events
    lines = [f"{timing.verdict.capitalize()}: {headline(timing._findings)}."]
    lines += [f"  {where}: {what}." for where, what in event_lines(timing, surest(events, LISTED_EVENTS))]
    if len(events) > LISTED_EVENTS:
        lines.append(f"  And {len(events) - LISTED_EVENTS:,} more, which --events lists.")
    lines += [
        *extent(timing),
        *schedule(timing),
        *trust(timing),
        *(f"What would help: {words}." for words in advice(timing)),
    ]
    return "\n".join([*lines, *(f"Note: {note}." for note in timing.notes)])


def headline(findings: Findings) -> str:
    """The grounds for the verdict, as one clause."""
    events, (clocks, noticed, _, steady, _, suspected) = findings
    if findings.verdict == FAULTY:
        return "; ".join(_total(kind, findings.sizes(kind)) for kind in dict.fromkeys(events["kind"].tolist()))
    if not steady:
        return "the rows come at no steady rate, so a loss cannot be told from a long gap"
    if findings.verdict == SOUND:
        shown_by = _clocks(findings.grounds) if clocks else f"the signal at {noticed:.0%} of places"
        return f"no fault was found, and a lost sample would show in {shown_by}"
    if (noticed or 0) >= LEAST_NOTICED:
        return f"no fault is sure, but the signal hints at a loss in {counted(max(1, round(suspected)), 'place')}"
    places = f"at only {noticed:.0%} of places" if noticed else "neither in the signal nor in any clock"
    return f"no fault was found, but a lost sample {'would' if noticed is not None else 'may'} show {places}"


def _total(kind: str, sizes: Floats) -> str:
    if kind == "loss":
        lost = counted(int(np.nan_to_num(sizes, nan=1).sum()), "sample")
        return f"{'at least ' * bool(np.isnan(sizes).any())}{lost} lost at {counted(len(sizes), 'place')}"
    if kind in RUN_WORDS:
        return f"{counted(int(sizes.sum()), 'row')} {RUN_WORDS[kind]}"
    return (
        f"{counted(len(sizes), 'jump')} of the clock" if kind == "step" else f"{counted(len(sizes), 'change')} of rate"
    )


def surest(events: pd.DataFrame, most: int) -> pd.DataFrame:
    """The surest and largest, in the order of their rows. Every kind gets a turn before any gets a second."""
    ranked = events.assign(sure=events.probability.round(1), extent=events["size"].abs().fillna(np.inf))
    ranked = ranked.sort_values(["sure", "extent"], ascending=False)
    return events.loc[ranked.groupby("kind").cumcount().sort_values(kind="stable").index[:most]].sort_index()


def event_lines(timing: Timing, events: pd.DataFrame) -> list[tuple[str, str]]:
    """Where each event is, with rows counted from 1, and what happened."""
    lines, dial, template = [], Dial.of(timing), timing._layout.template
    is_newest_first = template.is_permuted and template.by is None
    start, beside = ("Up to", "After") if is_newest_first else ("From", "Before")
    for row, time, kind, size, probability, low, high in events.itertuples(index=False):
        doubt = f" ({probability:.0%} sure)" * (probability <= MOST_SHOWN_CHANCE)
        where = f"{start if kind in RUN_WORDS else beside} {template.describe_row(row)}"
        if low < high:
            where += f" or another from {template.describe_row(low)} to {template.describe_row(high)}"
        lines.append(
            (where + f", at {dial.moment(time)}" * (timing.rate is not None), happened(timing, kind, size) + doubt)
        )
    return lines


def happened(timing: Timing, kind: str, size: float) -> str:
    if kind in RUN_WORDS:
        return f"{counted(int(size), 'row')} {RUN_WORDS[kind]}"
    if kind == "rate":
        return f"the rate changes to {size:.5g} Hz"
    if np.isnan(size):
        return "a gap of unknown length" if kind == "loss" else "the clock restarts"
    if kind == "step":
        amount = span(abs(size)) if timing.rate else f"{abs(size):.6g}"
        return f"the clock jumps {'forward' if size > 0 else 'back'} by {amount}"
    return f"{counted(int(size), 'sample')} lost" + (f", or {span(size / timing.rate)}" if timing.rate else "")


def span(seconds: float) -> str:
    units = UNITS if seconds >= 2 * DAY else UNITS[1:]
    size, unit = next((pair for pair in units if seconds >= pair[0] * (1 - 1e-6)), UNITS[-1])
    return f"{float(f'{seconds / size:.3g}'):,g} {unit}"


def pace(sampling: str | None, rate: float | None) -> str:
    """How the rows come, in words that follow their number."""
    if sampling == IRREGULAR:
        return " at irregular times"
    speed = "" if not rate else f" at {rate:.5g} Hz" if rate > SLOWEST_HERTZ else f" {span(1 / rate)} apart"
    return " in bursts" * (sampling == BURSTS) + speed


def schedule(timing: Timing) -> list[str]:
    """What is worth saying of when the rows come: their dates, any sampling but steady, and recorded outages."""
    dial = Dial.of(timing)
    lines = [] if dial.date is None else [f"The rows run {dial.between(*time_range(timing))}."]
    if outages := timing._layout.stream.outages:
        total = span(sum(outage.duration for outage in outages))
        lines.append(f"The file records {counted(len(outages), 'dropout')}, of {total} in all.")
    lines += [SAMPLING_WORDS[timing.sampling]] * (timing.sampling != STEADY)
    if (burst := timing._layout.burst) and timing.rate:
        lines.append(f"A burst has {counted(burst[0], 'row')}, and a pause lasts {span(burst[1])}.")
    return lines


def time_range(timing: Timing) -> tuple[float, float]:
    """The earliest and the latest `time_est`."""
    if timing._layout.template.is_permuted:
        return float(timing.time_est.min()), float(timing.time_est.max())
    ends = timing._span[:MOST_DISPLACED], timing._span[-MOST_DISPLACED:]
    times = np.concatenate([timing._segments.rows(rows.start, rows.stop).time for rows in ends]) + timing._layout.origin
    return float(times.min()), float(times.max())


def extent(timing: Timing) -> list[str]:
    recording = timing._layout.template
    sequences = 1 if recording.by is None else len(recording.lengths)
    size = recording.describe(len(timing), f" in {sequences:,} sequences" if sequences > 1 else "")
    start, last = _ends(timing)
    duration = last.time_est - start.time_est
    shortest, widest = max(0.0, last.time_low - start.time_high), last.time_high - start.time_low
    bounds = f"{shortest:.6g} to {widest:.6g}" if np.isfinite(widest) else f"from {shortest:.6g}, {ENDLESS}"
    details = [
        words.format(timing.law_parameters[k]) for k, words in PARAMETER_WORDS.items() if k in timing.law_parameters
    ]
    return [
        f"Retimed {size}.",
        f"{'Longest sequence' if sequences > 1 else 'Duration'}: {duration:.6g} {timing.unit} (90% interval {bounds}).",
        f"Gap law: {timing.law}" + (f" ({'; '.join(details)})." if details else "."),
    ]


def _ends(timing: Timing) -> tuple[pd.Series, pd.Series]:
    """The earliest and the latest row of the longest sequence."""
    recording = timing._layout.template
    if not recording.is_permuted:
        first, last = timing.to_frame(0, MOST_DISPLACED), timing.to_frame(-MOST_DISPLACED)
    else:
        times = pd.Series(timing.time_est[recording.input_rows]).groupby(recording.sequence)
        longest = recording.sequence == (times.max() - times.min()).idxmax()
        first = last = timing.to_frame().iloc[recording.input_rows[longest]]
    return first.iloc[int(first.time_est.argmin())], last.iloc[int(last.time_est.argmax())]


def trust(timing: Timing) -> list[str]:
    events, grounds = timing._findings
    if (carried := grounds.information) is None:
        lines = ["The clock settles every row, so the content was not weighed."]
    else:
        grade = next((word for least, word in GRADES if carried >= least), "next to none")
        lines = [f"Timing in the content: {grade}, {carried:.0%} of what true gaps would tell about hidden rows."]
    if timing.sampling == IRREGULAR:
        return lines
    alone = "" if grounds.noticed is None else f"the signal alone would show it at {grounds.noticed:.0%} of places"
    clocks = f"it would show in {_clocks(grounds)}" if grounds.clocks else "no clock would show it"
    lines.append(f"If one more sample were lost: {', and '.join(filter(None, [clocks, alone]))}.")
    unplaced = grounds.suspected - events.probability[events.kind == "loss"].sum()
    if not grounds.clocks and (carried or 0) >= WEAK and (events.kind == "loss").any() and unplaced >= FEWEST_UNPLACED:
        lines.append(
            f"About {unplaced:,.0f} more places may have lost samples, each too faintly to be named. "
            "The duration allows for them, and p_lost ranks them."
        )
    return lines


def advice(timing: Timing) -> list[str]:
    clocks, noticed, given, steady, *_ = timing._findings.grounds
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
