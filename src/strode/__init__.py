"""Recover when each observation happened, from its clock and its signal."""

from importlib import import_module
from typing import TYPE_CHECKING

from strode.errors import HintWarning, StrodeError, WeakTimingWarning

if TYPE_CHECKING:
    from strode.checking import Check, check
    from strode.data import Session, Stream, Timing
    from strode.io.formats.video import Video
    from strode.io.registry import open
    from strode.repair.forecasting import forecast
    from strode.repair.video import resample_video
    from strode.report.figures import plot
    from strode.report.page import write_report
    from strode.resampler import resample
    from strode.retimer import Retimer, retime
    from strode.sync.aligning import Alignment, sync

__version__ = "0.2.0"
__all__ = ["Check", "HintWarning", "Retimer", "Session", "Stream", "StrodeError", "Timing", "Video"]
__all__ += ["Alignment", "WeakTimingWarning"]
__all__ += ["check", "forecast", "open", "plot", "resample", "resample_video", "retime", "sync", "write_report"]

# Imported on first use, so that `strode --help` does not wait for torch.
_LAZY = {
    "Check": "strode.checking",
    "check": "strode.checking",
    "Retimer": "strode.retimer",
    "retime": "strode.retimer",
    "open": "strode.io.registry",
    "Session": "strode.data.session",
    "Stream": "strode.data.stream",
    "Timing": "strode.data.timing",
    "resample": "strode.resampler",
    "Video": "strode.io.formats.video",
    "resample_video": "strode.repair.video",
    "forecast": "strode.repair.forecasting",
    "plot": "strode.report.figures",
    "write_report": "strode.report.page",
    "Alignment": "strode.sync.aligning",
    "sync": "strode.sync.aligning",
}
# Python binds a subpackage to its name only when it is first imported. Doing that now leaves `sync` for the function.
import_module("strode.sync")
globals().pop("sync", None)


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'strode' has no attribute {name!r}")
    return getattr(import_module(_LAZY[name]), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
