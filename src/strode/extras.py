"""Parts whose dependencies are optional."""

from importlib import import_module

from strode.errors import StrodeError


def require_video() -> None:
    try:
        for module in ("av", "cv2"):
            import_module(module)
    except ImportError as error:
        raise StrodeError(f"frames need the `video` extra: run pip install '.[video]' in a clone ({error})") from error
