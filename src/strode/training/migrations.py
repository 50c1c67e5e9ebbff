"""Checkpoints of earlier releases, brought to today's form. `Checkpoint` takes one of these as `migrate`."""

import json
from typing import Any

from strode.io.model_file import Arrays
from strode.training.checkpoint import saved_stages, stage_key

RECOGNITION = "recognition"
"""The name of the stage that holds a recognition network, which joins the model and is trained no further."""


def retiming_job(fingerprint: str, gaps: str, seed: int, effort: float) -> str:
    return json.dumps([fingerprint, gaps, seed, float(effort), "pretrained"])


def retiming_checkpoint(settings: dict[str, Any], arrays: Arrays) -> tuple[dict[str, Any], Arrays]:
    """From commit 003dd48, which trained a recognition network where today's fit adapts the pretrained one."""
    match json.loads(settings["job"]):
        case [str(fingerprint), str(gaps), int(seed), float(effort)]:
            settings = {**settings, "job": retiming_job(fingerprint, gaps, seed, effort)}
        case _:
            return settings, arrays
    stages = saved_stages(settings, arrays)
    numbers = [int(number) for number, stage in stages.items() if "identity" in stage.part("best")]
    if not numbers:
        return settings, arrays
    # A fit that gave up its first gap law trained two, and kept the later.
    last = max(numbers)
    names = {stage_key(last, name): stage_key(RECOGNITION, name) for name in ("standing", *stages[last].arrays)}
    return (
        {names.get(key, key): value for key, value in settings.items()},
        {names.get(key, key): array for key, array in arrays.items()},
    )
