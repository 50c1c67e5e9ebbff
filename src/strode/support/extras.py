"""Parts whose dependencies are optional."""

from importlib import import_module

from strode.errors import StrodeError


def require_video() -> None:
    _require("video", "frames need", "av", "cv2")


def require_speech() -> None:
    _require("speech", "speech needs", "soundfile", "soxr", "kaldi_native_fbank", "jiwer")


def require_device_library(who: str, module: str) -> None:
    _require("devices", f"{who} need", module)


def require_mne() -> None:
    _require("mne", "FIF files and MNE's annotations need", "mne")


def require_dask() -> None:
    _require("cluster", "clusters need", "distributed")


def _require(extra: str, who: str, *modules: str) -> None:
    try:
        for module in modules:
            import_module(module)
    except ImportError as error:
        raise StrodeError(f"{who} the `{extra}` extra: run pip install '.[{extra}]' in a clone ({error})") from error
