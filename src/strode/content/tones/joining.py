"""The posterior of the gaps given several tones. What a tone says of one gap depends on what the others lost."""

from collections.abc import Sequence

import numpy as np

from strode.content.tones.gaps import BREAK, KINDS, USUAL_SHARES, Beliefs
from strode.content.tones.lines import Phasors
from strode.content.tones.tone import Tone
from strode.data import Flags, Floats, Ints
from strode.data.events import widened
from strode.inference.spans import REACH
from strode.support.numerics import moving_mean

Followed = Sequence[tuple[Tone, Phasors]]
"""The faintest tone first, each with its readings."""

PRIOR_LOSSES = 5.0
"""The usual shares of the kinds of gap weigh as much as so many losses."""
LEAST_SUSPICION = 0.1
LONE_MARGIN = 12
"""In steps of the faintest tone. A run of suspects must hold every gap at which its loss could be."""
MOST_LONE_LOSSES = 1.5


def posterior(tones: Followed, before: Beliefs, breaks: Flags) -> Beliefs:
    """Each tone's posterior is the next one's prior. That takes the gaps as independent, so lone losses are redone."""
    after = before
    for tone, readings in tones:
        after = tone.updated(readings, after)
    if len(tones) == 1:
        return after
    turned = np.zeros(len(breaks))
    turned[after.rows] = after.chances[:, 1:BREAK].sum(1)
    margin = LONE_MARGIN * max(tone.stride for tone, _ in tones)
    inside = np.flatnonzero((widened(suspects(turned), margin) & ~breaks)[after.rows])
    if not len(inside):
        return after
    run = np.cumsum(np.diff(after.rows[inside], prepend=-2 * margin) > margin) - 1
    strongest, readings = tones[-1]
    losses = np.bincount(run, strongest.updated(readings, before).chances[inside, 1:BREAK].sum(1))
    is_lone = losses[run] < MOST_LONE_LOSSES
    if is_lone.any():
        after.chances[inside[is_lone]] = _one_loss_at_most(tones, before, inside[is_lone], run[is_lone])
    return after


def suspects(chances: Floats) -> Flags:
    """The gaps near which the `chances` (row,) of a loss add up to something."""
    return np.asarray(moving_mean(chances, REACH) * 2 * REACH > LEAST_SUSPICION)


def refitted(chances: Floats, rows: int) -> Floats:
    """(kind,): a step of EM, from the posterior `chances` (gap, kind) of the suspects among so many `rows`."""
    counts = chances.sum(0) * (USUAL_SHARES > 0)
    shares = counts + PRIOR_LOSSES * USUAL_SHARES
    prior = shares / shares.sum() * (counts.sum() + 0.5) / (rows + 1)
    return np.asarray(prior + (1 - prior.sum()) * KINDS[0])


def _one_loss_at_most(tones: Followed, before: Beliefs, inside: Ints, run: Ints) -> Floats:
    """The exact posterior (gap, kind) of the beliefs' gaps that are `inside` runs, if no `run` holds two losses."""
    lossless = before._replace(chances=before.chances.copy())
    lossless.chances[inside] = KINDS[0]
    odds = before.chances[inside, 1:] / before.chances[inside, :1].clip(min=1e-30)
    for tone, readings in tones:
        likelihoods = tone.likelihoods(readings, lossless)[inside]
        odds *= likelihoods[:, 1:] / likelihoods[:, :1]
    lost = odds / (1 + np.bincount(run, odds.sum(1)))[run, None]
    return np.column_stack([(1 - lost.sum(1)).clip(min=1e-16), lost])
