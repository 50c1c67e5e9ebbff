"""The container for a model: safetensors, with one JSON entry that holds its format number and settings."""

import hashlib
import json
from pathlib import Path
from typing import Any

import safetensors
import safetensors.torch
from torch import Tensor

from strode.errors import StrodeError
from strode.io.atomic import whole_file

FORMAT = 1
ENTRY = "strode"
KINDS = {
    "retimer": "a retiming model",
    "paper": "one of the paper's models",
    "speech": "a speech model",
    "pretrained": "the pretrained network alone",
    "checkpoint": "a training checkpoint",
}


def encode_model(settings: dict[str, Any], tensors: dict[str, Tensor]) -> bytes:
    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    entry = {"format": FORMAT, "settings": settings, "sha256": _digest(settings, tensors)}
    return safetensors.torch.save(tensors, {ENTRY: json.dumps(entry)})


def write_model(path: Path, settings: dict[str, Any], tensors: dict[str, Tensor]) -> None:
    with whole_file(path) as draft:
        draft.write_bytes(encode_model(settings, tensors))


def read_model(path: Path, kind: str = "retimer") -> tuple[dict[str, Any], dict[str, Tensor]]:
    """Settings that name no `kind` are a retimer's."""
    if not path.is_file():
        raise StrodeError(f"cannot read the model {path}: there is no such file")
    try:
        with safetensors.safe_open(path, framework="pt") as file:
            entry = json.loads((file.metadata() or {})[ENTRY])
            tensors = file.get_tensors()
        version = int(entry["format"])
        intact = version != FORMAT or entry["sha256"] == _digest(entry["settings"], tensors)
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
    return entry["settings"], tensors


def _digest(settings: dict[str, Any], tensors: dict[str, Tensor]) -> str:
    """safetensors checks only sizes, and a changed weight would give wrong times without a word."""
    digest = hashlib.sha256(json.dumps(settings, sort_keys=True).encode())
    for name in sorted(tensors):
        digest.update(name.encode() + tensors[name].numpy().tobytes())
    return digest.hexdigest()
