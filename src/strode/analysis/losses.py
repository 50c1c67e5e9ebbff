"""Which losses to report, from a timeline's chance of a loss in each gap."""

import numpy as np

from strode.data import Ints
from strode.data.events import Event
from strode.inference.gap_posterior import GapPosterior
from strode.inference.spans import Spans, reach_of, spans_around, suspected_rows, worth_reporting
from strode.inference.timeline import Timeline


def with_losses(line: Timeline, gaps: GapPosterior, is_clocked: bool, is_counted: bool) -> Timeline:
    """With an event for each loss that is on the likeliest path, more likely than not, or of any length.

    `is_clocked` says that hints had a part in the path, and `is_counted` that they would show a single lost sample.
    """
    if line.p_lost is None or line.lost_est is None or line.ticks is None:
        return line
    places, lost = gaps.places, line.lost_est
    if is_clocked:
        rows = np.flatnonzero((lost > 0) | (line.p_lost > 0.5) | line.open_ended)
    else:
        rows = np.union1d(suspected_rows(line.p_lost, places), np.flatnonzero(line.open_ended))
    reach = len(places) if is_counted else reach_of(line.p_lost, places)
    spans = spans_around(rows, line.p_lost, places, reach, is_counted or gaps.is_joint)
    is_likely = spans.probability > 0.5 if is_counted else worth_reporting(spans.probability, places)
    if is_clocked:
        sizes, is_open = lost[rows].clip(min=1), line.open_ended[rows]
    else:
        sizes = _likeliest_sizes(spans, gaps)
        is_open = line.open_ended[rows] | (sizes == gaps.grid.size - 2)
        line = _on_path(line, rows[is_likely], sizes[is_likely], gaps.sequence)
    events = [
        Event(row, "loss", np.nan if unknown else size, chance, is_likely=likely, earlier=row - low, later=high - row)
        for row, low, high, chance, size, unknown, likely in zip(
            *(column.tolist() for column in (*spans, sizes, is_open, is_likely)), strict=True
        )
        if is_clocked or chance > 0.5
    ]
    return line._replace(events=(*events, *line.events))


def _likeliest_sizes(spans: Spans, gaps: GapPosterior) -> Ints:
    members, span = spans.members()
    chances = np.zeros((len(spans.row), gaps.grid.size))
    np.add.at(chances, span, gaps.pmfs[members])
    return np.asarray(chances[:, gaps.grid.losses].argmax(1) + 1)


def _on_path(line: Timeline, rows: Ints, sizes: Ints, sequence: Ints) -> Timeline:
    """With those losses, and no others, on its path of whole ticks."""
    assert line.lost_est is not None and line.ticks is not None
    lost = np.zeros_like(line.lost_est)
    lost[rows] = sizes
    ticks = np.cumsum(lost + 1)
    ticks -= ticks[np.searchsorted(sequence, sequence)]
    return line._replace(lost_est=lost, ticks=ticks, path=line.path + line.step * (ticks - line.ticks))
