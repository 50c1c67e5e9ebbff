"""How strong a line is through a recording. It persists from one block of rows to the next, and noise does not."""

import numpy as np

from strode.content.tones.lines import BLOCK_ROWS, SHORT_SEGMENT, Phasors, block_sums
from strode.data import Floats
from strode.support.numerics import moving_mean

NEAR_BLOCKS = 16
FAR_BLOCKS, FAR_GROUP = 24, 4
"""A faint line is measured over so many longer blocks to each side, each a group of the usual ones."""
SWELL_ERRORS = 1.5
"""Standard errors by which the line must differ from its level further off, before that is believed at all."""
LEAST_NOISE = 0.3
"""As a share of the power. Other lines and the filter's ringing are no white noise, so no row is trusted further."""


def strength_of(phasors: Phasors, precision: Floats, frequency: float) -> tuple[Floats, Floats]:
    """For each row: twice the amplitude over the noise near the line, and the variance that it adds to the phase.

    A loss turns a line and leaves its strength alone. Whatever changes its strength by a factor of e, as a fade or
    a beat with another line does, can turn it by a radian too.
    """
    sums, weights = block_sums(phasors, BLOCK_ROWS), block_sums(precision, BLOCK_ROWS)
    near, variance = _power(sums, weights, NEAR_BLOCKS)
    by_group = _power(block_sums(sums, FAR_GROUP), block_sums(weights, FAR_GROUP), FAR_BLOCKS)[0]
    far = by_group.repeat(FAR_GROUP)[: len(near)]
    # Noise must not pass for a swell in a faint line, or it would be trusted just where it misleads.
    power = far + (near - far) * (1 - SWELL_ERRORS**2 * variance / ((near - far) ** 2 + 1e-300)).clip(min=0)
    noise = moving_mean(np.abs(sums) ** 2 / weights - power * weights, NEAR_BLOCKS)
    noise = np.maximum(noise, 1 - 2 * power * weights / BLOCK_ROWS).clip(min=LEAST_NOISE)
    # At half the rate, a line falls on its own mirror image.
    images = 1 + (np.pi - frequency < np.pi / SHORT_SEGMENT)
    level = np.pad(np.log(power + np.sqrt(variance) + 1e-300) / 2, NEAR_BLOCKS, "edge")
    changes = (level[NEAR_BLOCKS:] - level[:-NEAR_BLOCKS]) ** 2
    unsteadiness = (changes[NEAR_BLOCKS:] + changes[:-NEAR_BLOCKS]) / (NEAR_BLOCKS * BLOCK_ROWS)
    gains = 2 * np.sqrt(power) / noise / images
    block = np.arange(len(phasors)) // BLOCK_ROWS
    return gains[block], unsteadiness[block]


def _power(sums: Phasors, weights: Floats, reach: int) -> tuple[Floats, Floats]:
    """Over the blocks within `reach`, less what chance would give. And that estimate's variance."""
    lagged = np.append(0, sums[1:] * sums[:-1].conj())
    squared = moving_mean(lagged.real, reach) ** 2 + moving_mean(lagged.imag, reach) ** 2
    by_chance = (moving_mean(np.abs(lagged) ** 2, reach) - squared).clip(min=0) / (2 * reach)
    scale = moving_mean(weights * np.roll(weights, 1), reach)
    return np.sqrt((squared - by_chance).clip(min=0)) / scale, by_chance / 2 / scale**2
