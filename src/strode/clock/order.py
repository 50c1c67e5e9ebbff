"""Packets that came twice, or overtook each other. An edit is kept if it makes the clock and the signal run on."""

from collections.abc import Callable
from itertools import combinations, pairwise

import numpy as np
import pandas as pd

from strode.clock.counts import find_wrap
from strode.clock.stamps import RUSH, find_bursts, spacing
from strode.data import Flags, Floats, Ints, Readings, Recording, known_pairs
from strode.data.events import MOST_DISPLACED, Arrangement, run_edges

EDIT_NATS = 10.0
"""The prior odds against an edit."""
MOST_COST, FORWARD_COST, UNUSUAL_COST = 12.0, 9.0, 2.0
"""Nats for a clock that goes back, the most for one that skips ahead, and the least that is worth a look."""
NEIGHBOURS, ROUNDS = 6, 4
MOST_EQUAL_BY_CHANCE = 4
"""Rows in a run."""
BUNCHED = 0.25
"""If the clock stands still on more than this share of rows, they travel in packets or bursts."""

Cost = Callable[[Ints, Ints], Floats]
"""Takes rows and those that would follow them, and gives the surprise at each such junction, in nats."""
Surprise = Callable[[Ints, Floats], Floats]
"""The same, from the rows and the clock's rise after them."""


def arrange(recording: Recording, counter: Floats | None, stamps: Readings | None) -> Arrangement:
    """By the counter if there is one, since stamps may give only the order of arrival."""
    sequence = recording.sequence
    packet = 1
    if counter is not None:
        key = counter
        surprise = _counter_surprise(counter, sequence)
    else:
        assert stamps is not None
        key = stamps.seconds
        surprise = _stamp_surprise(stamps.seconds, sequence)
        packet = find_bursts(stamps, sequence, None, steady=True).packet

    def cost(before: Ints, after: Ints) -> Floats:
        known = (sequence[before] == sequence[after]) & np.isfinite(key[after] - key[before])
        return np.where(known, surprise(before, np.where(known, key[after] - key[before], 0)), 0)

    table = pd.DataFrame(recording.values).assign(sequence=sequence)
    moves = table.diff().fillna(0).ne(0).any(axis=1).to_numpy()
    suspects = recording.suspected_filler
    copies = _copies(table.assign(key=key), moves, suspects, cost, packet)
    if not (stamps and stamps.monotonic):
        resent = _copies(table, moves, suspects, cost, packet)
        # A row that is sent again is stamped as it arrives. Where the clock falls, equal readings are chance.
        falls = np.diff(key, prepend=np.nan, append=np.nan) < 0
        for start, stop in run_edges(resent).tolist():
            copies[start:stop] |= stop - start > MOST_EQUAL_BY_CHANCE or not falls[start : stop + 1].any()
    order = np.arange(len(key))
    order[~copies] = _unswapped(order[~copies], recording, cost)
    return Arrangement(order, copies)


def _counter_surprise(counter: Floats, sequence: Ints) -> Surprise:
    wrap, (earlier, later) = find_wrap(counter, sequence), known_pairs(counter, sequence)
    rises = wrap.rise(counter[later] - counter[earlier])
    repeats = 0 if np.mean(rises == 0) > BUNCHED else MOST_COST
    loss = np.mean(rises[rises != 0] > 1) + 1e-3

    def surprise(_: Ints, differences: Floats) -> Floats:
        rise = wrap.rise(differences)
        furthest = max(wrap.modulus / wrap.unit / 2, 8) if wrap.modulus else np.inf
        skipping = np.log(rise.clip(min=1) * (rise - 1).clip(min=1) / loss).clip(UNUSUAL_COST + 0.1, FORWARD_COST)
        return np.select([rise == 0, rise == 1, (rise > 1) & (rise <= furthest)], [repeats, 0, skipping], MOST_COST)

    return surprise


def _stamp_surprise(seconds: Floats, sequence: Ints) -> Surprise:
    earlier, later = known_pairs(seconds, sequence)
    rises = seconds[later] - seconds[earlier]
    rush = RUSH * spacing(seconds, sequence)
    queued = (rises >= 0) & (rises < rush)
    free = ~queued if queued.mean() > BUNCHED and not queued.all() else np.ones(len(rises), bool)
    # The rate may change, so the usual rise is a running median.
    nearby = pd.Series(rises[free]).rolling(127, 1, center=True).median().to_numpy()
    spread = max(1.5 * np.median(np.abs(rises[free] - nearby)), 0.1 * rush)
    usual = np.interp(np.arange(len(seconds)), earlier[free], nearby)

    def surprise(rows: Ints, differences: Floats) -> Floats:
        distance = ((differences - usual[rows]) / spread).clip(-1e6, 1e6)
        ahead, behind = (1.5 * np.log1p(distance**2 / 4)).clip(max=FORWARD_COST), (distance**2 / 4).clip(max=MOST_COST)
        cost = np.where(distance > 0, ahead, behind)
        return cost if free.all() else np.where(differences < 0, MOST_COST, cost * (differences >= rush))

    return surprise


def _copies(compared: pd.DataFrame, moves: Flags, suspects: Flags, cost: Cost, packet: int) -> Flags:
    """Flags on runs of rows that repeat an earlier run in every `compared` column. The signal `moves` on some."""
    rows = np.arange(len(compared))
    lag = pd.Series(rows).groupby(pd.util.hash_pandas_object(compared, index=False).to_numpy()).diff().to_numpy()
    lag = np.where(lag <= MOST_DISPLACED, lag, 0)
    edges = np.flatnonzero(np.diff(lag, prepend=0, append=0))
    start, stop = edges[:-1][lag[edges[:-1]] > 0], edges[1:][lag[edges[:-1]] > 0]
    # A run that follows the signal's every move is no coincidence, unless the signal often repeats itself.
    moved = np.append(0, np.cumsum(moves))
    likeness = (moved[stop] - moved[start]) * -np.log(np.mean(lag > 0).clip(min=1e-3))
    # Nor is a row that is already suspected as filler. The clock need only say that it took no time.
    likeness += (EDIT_NATS - 1) * suspects[start]
    after = np.minimum(stop, len(rows) - 1)
    gain = cost(start - 1, start) + (stop < len(rows)) * (cost(stop - 1, after) - cost(start - 1, after))
    kept = (gain + likeness * (stop - start <= 3 * lag[start]) > EDIT_NATS) & (gain > -MOST_COST)
    # Stamps cannot say whether a part of a packet took up time, but only whole ones are sent again.
    kept &= stop - start >= packet
    marks = np.zeros(len(rows) + 1)
    np.add.at(marks, np.r_[start[kept], stop[kept]], np.repeat([1, -1], kept.sum()))
    return np.asarray(np.cumsum(marks)[:-1] > 0)


def _unswapped(rows: Ints, recording: Recording, cost: Cost) -> Ints:
    """Unusual junctions cut the rows into blocks. Two or three in a row may have arrived in the opposite order."""
    values = np.nan_to_num(recording.values / (np.nanmax(np.abs(recording.values), axis=0) + 1e-300))
    usual = np.mean(np.diff(values[:50_000], axis=0, prepend=values[:1]) ** 2, axis=0) + 1e-300
    is_edge = np.diff(recording.sequence[rows], prepend=-1, append=-1) != 0

    def gains(cuts: Ints) -> Floats:
        """`cuts` is (cut, candidate). Reversed, each block is entered from the end of the one after it."""
        starts, ends = rows[cuts % len(rows)], rows[cuts - 1]
        junctions = [(ends, starts), (np.r_[ends[:1], ends[:0:-1]], np.r_[starts[-2::-1], starts[-1:]])]
        old, new = (cost(before.ravel(), after.ravel()).reshape(cuts.shape) for before, after in junctions)
        rough = [np.log1p(((values[after] - values[before]) ** 2 / usual).mean(-1)) / 2 for before, after in junctions]
        # Moving a wild cell next to some other fault heals one junction, but is no swap.
        inner = ~is_edge[cuts]
        heals = (((new > UNUSUAL_COST) | ~inner).sum(0) <= 1) & ((new * inner).max(0) < MOST_COST)
        return np.asarray(((old - new + rough[0] - rough[1]) * inner).sum(0) * heals)

    for _ in range(ROUNDS):
        costs = np.pad(cost(rows[:-1], rows[1:]), 1)
        odd = np.flatnonzero((costs > UNUSUAL_COST) | is_edge)
        moves = list[tuple[float, list[int]]]()
        for offsets in [(0, *later) for later in combinations(range(1, NEIGHBOURS), 2)] + [(0, 1, 2, 3)]:
            cuts = odd[np.array(offsets)[:, None] + np.arange(len(odd) - offsets[-1])]
            near = (cuts[-1] - cuts[0] <= MOST_DISPLACED) & (
                np.diff(recording.sequence[rows[cuts[[0, -1]] - [[0], [1]]]], axis=0)[0] == 0
            )
            cuts = cuts[:, near & (costs[cuts].max(0, initial=0) > FORWARD_COST)]
            moves += [move for move in zip(gains(cuts).tolist(), cuts.T.tolist(), strict=True) if move[0] > EDIT_NATS]
        if not moves:
            break
        rows = rows.copy()
        taken = np.zeros(len(rows), bool)
        for _, edges in sorted(moves, reverse=True):
            if not taken[max(edges[0] - 1, 0) : edges[-1] + 1].any():
                rows[edges[0] : edges[-1]] = np.concatenate([rows[a:b] for a, b in pairwise(edges)][::-1])
                taken[edges[0] : edges[-1]] = True
    return rows
