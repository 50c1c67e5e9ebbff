"""Checkpoints of earlier releases, brought to today's form. `Checkpoint` takes one of these as `migrate`."""

import json
import re
from typing import Any

import numpy as np

from strode.io.model_file import Arrays


def retiming_job(fingerprint: str, gaps: str, seed: int, effort: float) -> str:
    return json.dumps([fingerprint, gaps, seed, float(effort), "pretrained"])


def retiming_checkpoint(settings: dict[str, Any], arrays: Arrays, *, law: str) -> tuple[dict[str, Any], Arrays]:
    """Releases wrote "auto" where the clock now settles the `law`, and commit 003dd48 had no pretrained network."""
    match json.loads(settings["job"]):
        case [str(fingerprint), str(gaps), int(seed), float(effort), *_] if gaps in (law, "auto"):
            settings = {**settings, "job": retiming_job(fingerprint, law, seed, effort)}
        case _:
            return settings, arrays
    if gaps == "auto" and law not in ("auto", "drops") and "now/0.raw" in arrays:
        # Stage 0 is auto's trial of the flow on a steady clock, which a flow with uneven gaps must not take up.
        del settings["standing"]
        arrays = {key: array for key, array in arrays.items() if ":" in key}
    return settings, arrays


def speech_job(design: dict[str, Any], size: str, seed: int, epochs: int, fingerprints: list[str]) -> str:
    return json.dumps(["distilled", design, size, seed, epochs, *fingerprints])


def speech_checkpoint(
    settings: dict[str, Any],
    arrays: Arrays,
    *,
    batches: int,
    default_epochs: int | None,
    teacher_width: int | None,
    rotated: bool,
) -> tuple[dict[str, Any], Arrays]:
    """From commit 003dd48, which trained with AdamW and no teacher, by default for 3,000 updates or 10 epochs.

    An epoch has so many `batches`. `default_epochs` is today's default, or None if the user gave a number.
    `teacher_width` is None for a model with no teacher, and `rotated` says whether the optimiser is now SOAP.
    """
    match json.loads(settings["job"]):
        case [dict(design), str(size), int(seed), int(epochs), *fingerprints]:
            if default_epochs and epochs == max(10, round(3_000 / batches)):
                epochs = default_epochs
            settings = {**settings, "job": speech_job(design, size, seed, epochs, fingerprints)}
        case _:
            return settings, arrays
    arrays = _as_student(arrays, teacher_width) if teacher_width else arrays
    return settings, _with_bases(arrays) if rotated else arrays


def _as_student(arrays: Arrays, teacher_width: int) -> Arrays:
    """Put the network inside a student, whose map to the teacher's states begins at zero."""
    moved = {}
    for key, array in arrays.items():
        part, _, name = key.partition("/")
        if part.isdigit():
            # Parameters are numbered with the matrices first, so the map's comes before every bias.
            moved[f"{int(part) + (arrays[f'{part}/exp_avg'].ndim <= 1)}/{name}"] = array
        else:
            moved[re.sub(r"^(best/|now/\d\.)", r"\1network.", key)] = array
    for prefix in ("best/", "now/0.", "now/1."):
        moved[f"{prefix}to_teacher.weight"] = np.zeros((teacher_width, len(arrays["now/0.centre"])), np.float32)
        moved[f"{prefix}to_teacher.bias"] = np.zeros(teacher_width, np.float32)
    return moved


def _with_bases(arrays: Arrays) -> Arrays:
    """AdamW's state is SOAP's in the identity basis."""
    added = {}
    for key, mean in arrays.items():
        number, _, name = key.partition("/")
        if name == "exp_avg" and mean.ndim == 2:
            for size, covariance, basis in zip(mean.shape, ("rows", "columns"), ("left", "right"), strict=True):
                added[f"{number}/{covariance}"] = np.zeros((size, size), np.float32)
                added[f"{number}/{basis}"] = np.eye(size, dtype=np.float32)
    return arrays | added
