"""The public estimator, a thin face on `pipeline`."""

import os
import warnings
from collections.abc import Hashable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from strode import pipeline
from strode.analysis.dataset import Dataset
from strode.analysis.settings import Settings
from strode.content.model import Model
from strode.data import Timing
from strode.errors import StrodeError, reason_for
from strode.inputs import Input, Inputs, is_many, listed_files, opened
from strode.support.progress import Progress, silent
from strode.workers import Folder, in_order

if TYPE_CHECKING:
    import torch


class Retimer:
    """Learns a recording's dynamics without its times, then infers the times of that or a similar recording.

    The arguments are those of `retime`.
    """

    def __init__(
        self,
        gaps: str = "auto",
        *,
        seed: int = 0,
        device: "str | torch.device" = "cpu",
        effort: float = 1.0,
        progress: Progress | None = None,
    ) -> None:
        self._settings = Settings.of(gaps, seed, device, effort, progress)
        self._model: Model | None = None

    def fit(
        self,
        data: Input,
        *,
        by: Hashable | None = None,
        columns: Sequence[Hashable] | None = None,
        checkpoint: str | os.PathLike[str] | None = None,
        **hints: Any,
    ) -> "Retimer":
        """Learn from `data`. No time reaches training: a clock says only whether the sampling is steady.

        Args:
            checkpoint: A file that is written as it trains, and resumed from.

        The other arguments are those of `retime`.
        """
        settings = replace(self._settings, checkpoint=None if checkpoint is None else Path(checkpoint))
        self._model = pipeline.learn(_dataset(data, by, hints, columns), settings)
        return self

    def infer(self, data: Input, *, by: Hashable | None = None, **hints: Any) -> Timing:
        """The timing of `data`, which has the columns that were fitted. The arguments are those of `retime`."""
        return _with_warnings(pipeline.analyse(_dataset(data, by, hints, self._fitted()), self._settings))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the fitted model as a safetensors file."""
        self._fitted().save(Path(path))

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, device: "str | torch.device" = "cpu", progress: Progress | None = None
    ) -> "Retimer":
        """Open a saved model, ready for `infer`."""
        retimer = cls(device=device, progress=progress)
        retimer._model = Model.load(Path(path), retimer._settings.budget.device)
        retimer._settings = replace(retimer._settings, gaps=retimer._model.law)
        return retimer

    @property
    def law(self) -> str:
        """The fitted model's gap law."""
        return self._fitted().law

    @property
    def columns(self) -> tuple[str, ...]:
        """The columns that the fitted model reads."""
        return self._fitted().columns

    def _fitted(self) -> Model:
        if self._model is None:
            raise StrodeError("this Retimer has no model yet; call fit or load first")
        return self._model


def retime(
    data: "Input | Inputs",
    *,
    gaps: str = "auto",
    by: Hashable | None = None,
    columns: Sequence[Hashable] | None = None,
    seed: int = 0,
    device: "str | torch.device" = "cpu",
    effort: float = 1.0,
    progress: Progress | None = None,
    executor: Executor | None = None,
    **hints: Any,
) -> Any:
    """When each row happened, as a `Timing`: by the data's own clock and, where that leaves doubt, by its signal.

    Args:
        data: A path, a `Stream`, a `Video`, an MNE `Raw`, a frame, or an array or tensor shaped (rows,),
            (rows, channels) or (sequences, rows, channels), with its rows in time order. A list of paths gives a list,
            with a `StrodeError` in the place of each file that cannot be used.
        gaps: The gap law: "auto", "drops", "jitter", "poisson", "hawkes" or "neural".
        by: The column that separates independent sequences.
        columns: The signal's columns. By default, every numeric one that is no clock, row number or marker.
        seed: The same seed gives the same result.
        device: Where the networks train, such as "cpu" or "cuda".
        effort: Scales the training. At 0 nothing is trained.
        progress: Is called with a stage's name and the share of it that is done, from 0 to 1.
        executor: Any `concurrent.futures` executor, over which a list of paths is spread.
        **hints: What else is known, and how to read `data`:

            - `hints`: "auto", the default, finds the data's own stamps and counter. "none" reads the signal alone.
            - `stamps`, `counter`, `anchors`: unreliable times, a sample counter, and trusted times on a few rows.
              Each is a column's name, or values shaped (rows,) with NaN where none is known.
            - `rate`: in hertz, the nominal rate under drops, else the mean rate.
            - `duration`: seconds from the first row to the last.
            - `missing`: samples lost between the first row and the last.
            - `packet`: the rows in a packet, if the stamps or counter do not show it.
            - `reorder`: give swapped rows their own times, which then do not rise from row to row.
            - `time_unit`, `date_format`: how to read stamps and anchors, where that is in doubt.
            - `stream`, `markers`, `separator`, `decimal`, `sheet`: as for `strode.open`.
    """
    settings = Settings.of(gaps, seed, device, effort, progress)
    if not is_many(data):
        return _with_warnings(pipeline.analyse(_dataset(data, by, hints, columns), settings))
    files = listed_files(data, always=True) or []
    work = partial(_retime_file, Folder(Path.cwd()), by, hints, columns, settings.telling(silent))
    results = in_order(work, files, executor, settings.budget.progress, "File")
    return [
        _with_warnings(result) if isinstance(result, Timing) else StrodeError(reason_for(result)) for result in results
    ]


def presumed_steady(data: Input, by: Hashable | None = None, columns: Any = None, **options: Any) -> Timing:
    """As `retime`, for a repair: the clock is taken to be steady unless something says that it is not."""
    defaults = {"gaps": "auto", "seed": 0, "device": "cpu", "effort": 1.0, "progress": None}
    settings = Settings.of(*(options.pop(name, default) for name, default in defaults.items()))
    dataset = _dataset(data, by, options, columns)
    return _with_warnings(pipeline.analyse(dataset, replace(settings, presumes_steady=True)))


def _retime_file(
    folder: Folder,
    by: Hashable | None,
    hints: Mapping[str, Any],
    columns: Sequence[Hashable] | None,
    settings: Settings,
    file: Path,
) -> Timing:
    try:
        return pipeline.analyse(_dataset(folder.locate(file), by, hints, columns), settings)
    except Exception as error:
        raise StrodeError(folder.as_typed(reason_for(error))) from error


def _dataset(
    data: "Input | Inputs", by: Hashable | None, hints: Mapping[str, Any], signal: Sequence[Hashable] | Model | None
) -> Dataset:
    streams, given = opened(data, by, hints)
    return Dataset(streams.only(), given, signal)


def _with_warnings(timing: Timing) -> Timing:
    for warning in timing._warnings:
        warnings.warn(warning, stacklevel=3)
    return timing
