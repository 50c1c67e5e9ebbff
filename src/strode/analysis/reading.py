"""What the content says of the gaps in doubt: the model's sources around each, and then any steady tones."""

from typing import NamedTuple

import numpy as np

from strode.analysis.content import Content
from strode.content.tones.source import Tones
from strode.data import TABLE, Flags, Recording, Singles
from strode.data.events import widened
from strode.inference.law_fitting import fit_law
from strode.priors.drops import Drops
from strode.priors.registry import candidates

ASKED_ROWS = 16
"""The content is asked about so many gaps on each side of one in doubt, since a fault may show a little late."""


class Reading(NamedTuple):
    asked: Flags
    evidence: Singles
    """(row, bin), on the rows that are not suspected to be filler."""
    tones: Tones | None = None
    law: Drops | None = None
    """With tones, the law under which the evidence holds."""


def read_gaps(content: Content, recording: Recording, doubt: Flags, is_screened: bool, is_stamped: bool) -> Reading:
    """Tones are followed only where no clock settles any gap. If a screen cleared most, they may open more.

    Nor are they beside measured stamps. The clock model weighs each gap on its own, which a tone's evidence is not.
    """
    grid, is_real = content.calibrated.grid, ~recording.suspected_filler
    real, doubt = recording.without(~is_real), doubt | ~is_real
    breaks = np.diff(np.flatnonzero(is_real) + real.sequence, prepend=-2) > 1
    tones = Tones.of_rare_losses(real.values, breaks) if is_screened else None
    if tones:
        doubt[is_real] |= tones.suspects()
    asked = widened(doubt, ASKED_ROWS)
    is_asked = asked[is_real]
    evidence = content.evidence(real, is_asked)
    may_have_tones = not is_screened and asked.all() and grid.lattice and real.kind == TABLE and Tones.fit_in(breaks)
    if is_stamped or not (tones or may_have_tones):
        return Reading(asked, evidence)
    law = fit_law(candidates(Drops.name)[:2], evidence[is_asked], breaks[is_asked], grid, int((~is_asked).sum()))
    if (tones := tones or Tones.of_evidence(real.values, breaks, evidence, grid, law)) is None:
        return Reading(asked, evidence)
    evidence, joint_law = tones.joined(evidence, is_asked, grid, law)
    return Reading(asked, evidence, tones, joint_law)
