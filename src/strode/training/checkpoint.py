"""The file that holds everything an interrupted fit needs to go on to the same result."""

from collections.abc import Callable, Mapping
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple

from strode.errors import StrodeError
from strode.io.model_file import Arrays, read_model, write_model

Migration = Callable[[dict[str, Any], Arrays], tuple[dict[str, Any], Arrays]]


class Stage(NamedTuple):
    """The saved training of one network.

    The arrays are `now/<weight>`, `best/<weight>`, `<parameter's number>/<optimiser's state>` and `generator`.
    """

    counts: dict[str, Any]
    arrays: Arrays

    def part(self, name: str) -> Arrays:
        return {key.partition("/")[2]: array for key, array in self.arrays.items() if key.startswith(f"{name}/")}


class Checkpoint:
    """A fit may train several networks in turn. When it is run again, each takes up the state that it had reached.

    `job` names the data, seed and settings, so that one fit never goes on from another's state.
    `migrate` is given the settings and arrays of a file that names another job. It returns them in today's form
    if an earlier release saved them, and otherwise as they are.
    """

    def __init__(self, path: Path, job: str, migrate: Migration | None = None) -> None:
        self._path = path
        self._settings: dict[str, Any] = {"kind": "checkpoint", "job": job}
        self._arrays: Arrays = {}
        if path.exists():
            self._settings, self._arrays = read_model(path, "checkpoint")
            if migrate and self._settings["job"] != job:
                self._settings, self._arrays = migrate(self._settings, self._arrays)
            if self._settings["job"] != job:
                raise StrodeError(f"{path} is a checkpoint for other data or settings; remove it or name another")
        self.stages = {_number(key): Stage(counts, {}) for key, counts in self._settings.items() if "standing" in key}
        for key, array in self._arrays.items():
            if stage := self.stages.get(_number(key)):
                stage.arrays[key.rpartition(":")[2]] = array
        self._begun: list[int] = []

    def begin(self, sizes: Mapping[str, int]) -> Stage | None:
        """Start on the next network. It takes the first saved stage left whose weights have these names and sizes."""
        left = sorted(self.stages.keys() - self._begun)
        matching = (n for n in left if sizes == {key: array.size for key, array in self.stages[n].part("now").items()})
        unused = next(number for number in count() if number not in self.stages and number not in self._begun)
        self._begun.append(next(matching, unused))
        return self.stages.get(self._begun[-1])

    def save(self, stage: Stage) -> None:
        """Record the stage last begun. The others stay as they are."""
        prefix = f"{self._begun[-1]}:" if self._begun[-1] else ""
        self._settings[f"{prefix}standing"] = stage.counts
        self._arrays |= {prefix + name: array for name, array in stage.arrays.items()}
        write_model(self._path, self._settings, self._arrays)


def _number(key: str) -> int:
    """Stages are numbered in the order in which they began, and the keys of stage 0 are bare."""
    return int(key.rpartition(":")[0] or 0)
