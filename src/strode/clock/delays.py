"""The stamps' delay, fitted again with the positions summed out.

Late stamps place rows by the sharp edge at no delay. The search's noise was fitted to one path, whose errors blur
that edge, and to stamps from which the queued ones were dropped, which shortens the tail.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from strode.clock.noise import Noise
from strode.data import Floats, Ints
from strode.inference.position_posterior import PositionPosterior
from strode.training.maximising import maximise

FEWEST_STAMPS = 100
"""For each stretch between resets. With fewer, the line is too unsure for the edge to show."""
MOST_ROWS = 20_000
SPARE_TICKS = 4
"""Beyond each position's interval."""
MOST_OFFSET, MOST_TILT = 0.5, 2.0
"""In ticks. A whole tick of offset is the same as a shift of every position."""
NEGLIGIBLE = 1e-5
NUDGE = 1e-5
MOST_TRIALS = 25


class Delay(NamedTuple):
    """The first three are as `Noise.log_density` takes them. The clock's line moves by `shift` (row,), in ticks."""

    noise: Noise
    blur: float
    half_normal: float
    shift: Floats

    def log_density(self, rows: Ints, delays: Floats) -> Floats:
        return self.noise.log_density(delays - self.shift[rows], self.blur, self.half_normal)


def refitted_delay(
    start: Delay, least_jitter: float, posterior: PositionPosterior, delays: Callable[[Ints, Floats], Floats]
) -> Delay:
    """By marginal likelihood. `delays` takes rows and their positions, and is NaN on a row with no stamp in use."""
    base, positions = posterior.transitions.base, posterior.positions
    band = posterior.band.narrowed(positions.low[:MOST_ROWS] - SPARE_TICKS, positions.high[:MOST_ROWS] + SPARE_TICKS)
    rows, states = band.cells()
    seen = delays(rows, base[rows] + states)
    # A tilt that was fitted to the first rows would not hold for the rest.
    lever = np.linspace(-1, 1, len(base)) * (len(base) <= MOST_ROWS)

    def delay_at(point: Floats) -> Delay:
        log_jitter, log_lateness, half_normal, offset, tilt = point
        noise = start.noise._replace(jitter=np.exp(log_jitter), lateness=np.exp(log_lateness))
        return Delay(noise, 0.0, half_normal, offset + tilt * lever)

    def objective(point: Floats) -> tuple[float, Floats]:
        def weigh(at: Ints, states: Ints) -> Floats:
            scores = delays(at, base[at] + states)
            known = np.isfinite(scores)
            scores[known] = delay_at(point).log_density(at[known], scores[known])
            return np.where(known, scores, 0.0)

        value, chances = replace(band, weigh=weigh).posterior()
        # The gradient is that of the expected log density, with the posterior held still.
        live = np.isfinite(seen) & (chances > NEGLIGIBLE)
        nudged = point - NUDGE * np.eye(len(point) + 1, len(point))
        expected = np.array([chances[live] @ delay_at(near).log_density(rows[live], seen[live]) for near in nudged])
        return value, (expected[-1] - expected[:-1]) / NUDGE

    least = max(least_jitter, np.sqrt(start.blur))
    sizes = np.log([least, least + 2 * start.noise.scale])
    bounds = np.array([sizes, sizes, [NUDGE, 1], [-MOST_OFFSET, MOST_OFFSET], [-MOST_TILT, MOST_TILT]])
    first = np.array([np.log(start.noise.jitter), np.log(start.noise.lateness), 0.5, 0, 0]).clip(*bounds.T)
    return delay_at(maximise(objective, first, bounds, MOST_TRIALS)[0])
