"""The container for a model: safetensors, with one JSON entry that holds its format number and settings."""

import hashlib
import json
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy
from numpy.typing import NDArray

from strode.errors import StrodeError
from strode.io.atomic import whole_file

Arrays = dict[str, NDArray[Any]]

FORMAT = 1
ENTRY = "strode"
KINDS = {
    "retimer": "a retiming model",
    "paper": "one of the paper's models",
    "speech": "a speech model",
    "adapter": "an adapter for a pretrained recogniser",
    "pretrained": "the pretrained network alone",
    "checkpoint": "a training checkpoint",
}


def encode_model(settings: dict[str, Any], arrays: Arrays) -> bytes:
    arrays = {name: np.asarray(array, order="C") for name, array in arrays.items()}
    entry = {"format": FORMAT, "settings": settings, "sha256": _digest(settings, arrays)}
    return safetensors.numpy.save(arrays, {ENTRY: json.dumps(entry)})


def write_model(path: Path, settings: dict[str, Any], arrays: Arrays) -> None:
    with whole_file(path) as draft:
        draft.write_bytes(encode_model(settings, arrays))


def read_model(path: Path, kind: str = "retimer") -> tuple[dict[str, Any], Arrays]:
    """Settings that name no `kind` are a retimer's."""
    if not path.is_file():
        raise StrodeError(f"cannot read the model {path}: there is no such file")
    try:
        with safetensors.safe_open(path, framework="np") as file:
            entry = json.loads((file.metadata() or {})[ENTRY])
            arrays = file.get_tensors()
        version = int(entry["format"])
        intact = version != FORMAT or entry["sha256"] == _digest(entry["settings"], arrays)
    except OSError as error:
        raise StrodeError(f"cannot read the model {path}: {error.strerror or error}") from error
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise StrodeError(f"{path} is damaged, or is not a Strode model file") from error
    if version != FORMAT:
        raise StrodeError(f"{path} has model format {version}, and this release reads {FORMAT}; upgrade strode")
    if not intact:
        raise StrodeError(f"{path} is damaged: its contents do not match their checksum")
    if (found := entry["settings"].get("kind", "retimer")) != kind:
        raise StrodeError(f"{path} is {KINDS.get(found, 'of a kind that this release lacks')}, not {KINDS[kind]}")
    return entry["settings"], arrays


def _digest(settings: dict[str, Any], arrays: Arrays) -> str:
    """safetensors checks only sizes, and a changed weight would give wrong times without a word."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for name in sorted(arrays):
        digest.update(name.encode() + arrays[name].tobytes())
    return digest.hexdigest()
