"""The laws by the names that users give them."""

from collections.abc import Callable

from strode.errors import StrodeError
from strode.priors.drops import Drops, DropsInSpells
from strode.priors.hawkes import Hawkes
from strode.priors.jitter import Jitter
from strode.priors.law import GapLaw
from strode.priors.neural import Neural
from strode.priors.poisson import Poisson

LAWS: dict[str, tuple[Callable[[], GapLaw], ...]] = {
    # A prior about single drops would resist a link that loses several samples at once.
    "drops": (Drops, lambda: Drops(burst=0.85), DropsInSpells),
    "jitter": (Jitter,),
    "poisson": (Poisson,),
    "hawkes": (Hawkes,),
    "neural": (Neural,),
}
CONTINUOUS = ("poisson", "jitter", "hawkes")
"""Those among which auto chooses. The neural law could take the shape of any error in the evidence."""


def candidates(*names: str) -> list[GapLaw]:
    """A fresh instance of every variant of the named laws."""
    return [variant() for name in names for variant in LAWS[name]]


def checked_name(gaps: str) -> str:
    name = str(gaps).strip().lower()
    if name not in ("auto", *LAWS):
        raise StrodeError(f"--gaps must be one of auto, {', '.join(LAWS)}; got {gaps!r}")
    return name
