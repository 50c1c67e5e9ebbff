"""Tables from pose trackers, such as DeepLabCut and SLEAP, which give each point a likelihood."""

import re
from collections.abc import Sequence

LEAST_LIKELIHOOD = 0.6
"""DeepLabCut's own default. Below it, a point may be anywhere."""
_LAST_WORD = re.compile(r"(.*?)(?<![a-z0-9])(x|y|z|likelihood|score|confidence)\W*", re.IGNORECASE)


def likelihood_columns(names: Sequence[str]) -> dict[str, str]:
    """For each coordinate of a point, such as `nose_x`, the column of its likelihood."""
    points: dict[str, dict[str, str]] = {}
    for match in filter(None, map(_LAST_WORD.fullmatch, names)):
        points.setdefault(match[1], {})[match[2].lower()] = match[0]
    found: dict[str, str] = {}
    for point in points.values():
        axes, others = point.keys() & {"x", "y", "z"}, point.keys() - {"x", "y", "z"}
        if {"x", "y"} <= axes and others:
            found |= {point[axis]: point[min(others)] for axis in axes}
    return found
