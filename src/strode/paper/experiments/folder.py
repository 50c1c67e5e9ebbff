"""An experiment's folder. Each run has files of its own, so that runs resume, and seeds can run side by side."""

import json
import re
from pathlib import Path
from typing import NamedTuple

from strode.errors import StrodeError
from strode.io.atomic import make_folder, whole_file
from strode.io.mnist import read_digits
from strode.paper.experiments.outcomes import Outcome
from strode.paper.experiments.plans import MODELS, Plan
from strode.paper.sequences import fingerprint


class Run(NamedTuple):
    dataset: str
    model: str
    seed: int


class Folder:
    def __init__(self, path: Path, plan: Plan) -> None:
        """Make the folder, or check that the runs in it were made to the same plan."""
        self.path, self.plan = path, plan
        digits = plan.mnist and fingerprint(*read_digits(plan.mnist))
        described = {"experiment": plan.experiment, "sizes": plan.sizes, "settings": plan.settings, "mnist": digits}
        marker = path / "runs" / "plan.json"
        content = json.dumps(described, sort_keys=True).encode()
        make_folder(marker.parent)
        try:
            # A plan that came to nothing, such as one that lacked its digits, binds no later one.
            begun = marker.exists() and any(marker.parent.glob("*.npz"))
            if begun and marker.read_bytes() != content:
                raise StrodeError(
                    f"{path} holds runs of another experiment, --size, --epochs or --mnist; choose another --out"
                )
        except OSError as error:
            raise StrodeError(f"cannot use {path} as a folder: {error.strerror or error}") from error
        with whole_file(marker) as draft:
            draft.write_bytes(content)

    def file(self, run: Run, ending: str) -> Path:
        return self.path / "runs" / f"{run.dataset}-{run.model}-{run.seed}{ending}"

    def finished(self) -> dict[Run, Outcome]:
        """In the order of the table."""
        pattern = re.compile(rf"({'|'.join(self.plan.datasets)})-({'|'.join(MODELS)})-([0-9]+)\.npz")
        matches = filter(None, (pattern.fullmatch(path.name) for path in (self.path / "runs").iterdir()))
        runs = [Run(match[1], match[2], int(match[3])) for match in matches]
        runs.sort(key=lambda run: (self.plan.datasets.index(run.dataset), MODELS.index(run.model), run.seed))
        return {run: Outcome.load(self.file(run, ".npz")) for run in runs}
