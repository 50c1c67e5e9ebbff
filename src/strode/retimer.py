"""The public estimator, a thin face on `pipeline`."""

import os
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from strode import pipeline
from strode.content.model import Model
from strode.data import Timing
from strode.errors import StrodeError
from strode.inputs import Input, opened
from strode.support.progress import Progress, silent

if TYPE_CHECKING:
    import torch


class Retimer:
    """Learns a recording's dynamics without its times, then infers the times of that or a similar recording.

    `gaps` is the gap law: "auto", "drops", "jitter", "poisson", "hawkes" or "neural". `effort` scales
    the training, and 0 trains nothing. `progress` is called with a stage's name and the share that is done.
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
        self._settings = pipeline.Settings(gaps, seed, device, effort, progress or silent)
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
        """Learn from a file, a `Video`, an MNE `Raw`, or a frame, array or tensor whose rows are in time order.

        `by` names a column that separates independent sequences. `columns` names the signal;
        by default it is every numeric column that is not a clock or a row number.
        `checkpoint` is a file, written as it trains and resumed from.

        The hints are those of `infer`. No time in them reaches training: they are checked, their columns
        are kept out of the signal, and a count of samples implies a steady clock.
        """
        prepared = _prepared(data, by, hints, columns)
        self._model = pipeline.fit(
            prepared.arranged(), self._settings, None if checkpoint is None else Path(checkpoint)
        )
        return self

    def infer(self, data: Input, *, by: Hashable | None = None, **hints: Any) -> Timing:
        """The timing of `data`, which has the columns that were fitted.

        The hints say what else is known, and may be combined:

        - `rate`: in hertz, the nominal rate under drops, else the mean rate.
        - `duration`: seconds from the first row to the last.
        - `missing`: samples lost between the first row and the last.
        - `stamps`, `counter`, `anchors`: unreliable times, a sample counter, and trusted times on a few rows.
          Each is a column's name, or one value for each row.
        - `packet`: the rows in a packet, if the stamps or counter do not show it.
        - `hints`: "auto" finds the table's own stamp and counter columns.
        - `reorder`: give swapped rows their own times, which then do not rise from row to row.
        - `time_unit`, `date_format`: how to read stamps and anchors, where that is in doubt.

        `stream`, `markers`, `separator`, `decimal` and `sheet` say how to read `data`, as on the command line.
        """
        model = self._fitted()
        return pipeline.infer(model, _prepared(data, by, hints, model), self._settings.budget.progress)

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
        retimer._settings.gaps = retimer._model.law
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
    data: Input,
    *,
    gaps: str = "auto",
    by: Hashable | None = None,
    columns: Sequence[Hashable] | None = None,
    seed: int = 0,
    device: "str | torch.device" = "cpu",
    effort: float = 1.0,
    progress: Progress | None = None,
    **hints: Any,
) -> Timing:
    """Fit a `Retimer` to `data`, and infer when each of its rows happened. `Retimer.infer` lists the hints."""
    settings = pipeline.Settings(gaps, seed, device, effort, progress or silent)
    streams, given = opened(data, by, hints)
    return pipeline.fit_and_infer(streams.only(), given, columns, settings)


def _prepared(
    data: Input, by: Hashable | None, hints: Mapping[str, Any], columns: Sequence[Hashable] | Model | None
) -> pipeline.Dataset:
    streams, given = opened(data, by, hints)
    return pipeline.prepare(streams.only(), given, columns)
