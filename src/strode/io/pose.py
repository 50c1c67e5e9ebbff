"""Tables from pose trackers, such as DeepLabCut and SLEAP, which give each point a likelihood."""

import re
from collections.abc import Callable, Sequence

from strode.data import Floats

LEAST_LIKELIHOOD = 0.6
"""DeepLabCut's own default. Below it, a point may be anywhere."""
MOST_LIKELIHOOD = 1.5
"""SLEAP's scores can pass 1."""
_LAST_WORD = re.compile(r"(.*?)(?<![a-z0-9])(x|y|z|likelihood|score|confidence)\W*", re.IGNORECASE)


def likelihood_columns(names: Sequence[str], numbers: Callable[[str], Floats | None]) -> dict[str, str]:
    """For each coordinate of a point, such as `nose_x`, the column of its likelihood."""
    points: dict[str, dict[str, str]] = {}
    for match in filter(None, map(_LAST_WORD.fullmatch, names)):
        points.setdefault(match[1], {})[match[2].lower()] = match[0]
    found: dict[str, str] = {}
    for stem, point in points.items():
        axes, others = point.keys() & {"x", "y", "z"}, point.keys() - {"x", "y", "z"}
        # A bare `score` beside `x` and `y` may be anything.
        if {"x", "y"} <= axes and others and (stem or "likelihood" in others):
            values = numbers(name := point[min(others)])
            if values is not None and not ((values < 0) & (values != -1) | (values > MOST_LIKELIHOOD)).any():
                found |= {point[axis]: name for axis in axes}
    return found
