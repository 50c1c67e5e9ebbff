"""What tones are worth, by how well they find rows that are hidden on purpose."""

from collections.abc import Sequence

import numpy as np

from strode.content.tones.gaps import KINDS, LONG, Beliefs
from strode.content.tones.lines import Phasors
from strode.content.tones.tone import Tone
from strode.data import Floats, Ints
from strode.inference.spans import REACH, SURE

WEIGHTS = (1.0, 0.5, 0.25)
DELAYS = np.arange(-2, 9)
DELAY_NATS = 0.5
"""For each row of delay."""
TESTED_STEPS, HIDDEN_EVERY = 3_000, 64
FEWEST_HIDDEN = 6
MISSED = 0.02
"""So many hidden rows may show nothing, as where the tone fades. One must not outweigh all that are found."""
LEAST_NATS = 0.05
LEAST_GAIN = 2.0
"""Standard errors by which a tone must place hidden rows better than chance."""
RARELY_HIDDEN_EVERY = 384


def weighed(tone: Tone, steps: Floats, beliefs: Beliefs) -> Tone | None:
    """With the weight and the delay that best place hidden rows. None if it places them no better than chance.

    `steps` is (row, channel), for all the channels. `beliefs` allows for the losses that the recording has already.
    """
    every = min(HIDDEN_EVERY * tone.stride, len(steps) // FEWEST_HIDDEN)
    kept, after = _hide(min(len(steps), TESTED_STEPS * tone.stride), every, np.ones(1, np.int64))
    readings, existing = _thinned(tone, steps, kept), beliefs.take(kept).on_every_row(len(kept))
    added = existing.chances[:, 0] / every
    before = existing._replace(chances=existing.chances + added[:, None] * (KINDS[1] - KINDS[0]))
    best, most = None, LEAST_NATS
    for weight in WEIGHTS:
        lifts = tone.tempered(weight).updated(readings, before).chances[:, 1] / before.chances[:, 1].clip(min=1e-300)
        # The log-likelihood of the hidden rows, as a point process.
        gains = np.log1p((1 - MISSED) * (lifts[after[:, None] + DELAYS] - 1)) - (lifts - 1) @ added / len(after)
        delay = (gains.sum(0) - DELAY_NATS * np.abs(DELAYS)).argmax()
        if (gain := gains[:, delay].mean()) <= most:
            break
        most = gain
        if gain > LEAST_GAIN * gains[:, delay].std() / np.sqrt(len(after) - 1):
            best = tone.tempered(weight, int(DELAYS[delay]))
    return best


def share_noticed(tones: Sequence[Tone], steps: Floats, beliefs: Beliefs) -> float:
    """Of rare single losses, or of bursts if that is less. A slow tone misses the one, and any tone whole periods."""
    sizes = np.column_stack([np.ones(LONG - 2, np.int64), np.arange(2, LONG)]).ravel()
    kept, after = _hide(len(steps), RARELY_HIDDEN_EVERY, sizes)
    beliefs = Beliefs(beliefs.rows[:0], beliefs.chances[:0], beliefs.others).on_every_row(len(kept))
    for tone in tones:
        beliefs = tone.updated(_thinned(tone, steps, kept), beliefs)
    lost = beliefs.chances[:, 1 : LONG + 1].sum(1) - beliefs.others[1 : LONG + 1].sum()
    is_noticed = lost[after[:, None] + np.arange(-REACH, REACH + 1)].sum(1) >= SURE
    return float(min(is_noticed[::2].mean(), is_noticed[1::2].mean()))


def _hide(rows: int, every: int, sizes: Ints) -> tuple[Ints, Ints]:
    """The rows that are kept when a run is hidden about once in `every`, and the place among them after each run."""
    starts = np.arange(every // 2, rows - every // 2, every)
    starts += np.random.default_rng(0).integers(every // 4, size=len(starts))
    runs = [np.arange(start, start + size) for start, size in zip(starts, np.resize(sizes, len(starts)), strict=True)]
    kept = np.delete(np.arange(rows), np.concatenate(runs))
    return kept, np.searchsorted(kept, starts)


def _thinned(tone: Tone, steps: Floats, kept: Ints) -> Phasors:
    return tone.readings(np.add.reduceat(steps[: kept[-1] + 1, tone.line.channels], np.append(0, kept[:-1] + 1)), kept)
