"""Parts whose dependencies are optional."""

from importlib import import_module

from strode.errors import StrodeError


def require_video() -> None:
    require_extra("video", "frames need", "av", "cv2")


def require_speech() -> None:
    require_extra("speech", "speech needs", "soundfile", "soxr", "kaldi_native_fbank", "jiwer")


def require_device_library(who: str, module: str) -> None:
    require_extra("devices", f"{who} need", module)


def require_mne() -> None:
    require_extra("mne", "FIF files and MNE's annotations need", "mne")


def require_dask() -> None:
    require_extra("cluster", "clusters need", "distributed")


def require_extra(extra: str, who: str, *modules: str) -> None:
    try:
        for module in modules:
            import_module(module)
    except ImportError as error:
        raise StrodeError(f"{who} the `{extra}` extra: run pip install '.[{extra}]' in a clone ({error})") from error
