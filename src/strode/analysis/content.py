"""The model of a stream's content. Nothing is fitted or read until a question needs it."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from strode.analysis.dataset import Dataset
from strode.analysis.settings import Settings
from strode.clock.hints.registry import Trait
from strode.clock.schedule import Schedule
from strode.content.fitting import fit_sources
from strode.content.habits import against_habits
from strode.content.model import Model
from strode.content.screen import MOST_OPEN_SHARE, Screen
from strode.data import TABLE, Flags, Readings, Recording, Singles, Timing
from strode.data.events import widened
from strode.data.timing import source_of
from strode.errors import StrodeError
from strode.inference.gap_posterior import likelihoods
from strode.inference.law_fitting import fit_law
from strode.io.atomic import check_outputs
from strode.priors.drops import Drops
from strode.training.checkpoint import Checkpoint
from strode.training.holdout import FEWEST_GAPS
from strode.training.migrations import retiming_checkpoint, retiming_job

CONTEXT_ROWS = 48
"""The rows on each side of a gap that the network needs."""
FEWEST_SCREENED_ROWS = 20_000
"""The network reads fewer in about the time that it takes to weigh it."""
FEWEST_UNTRAINED_ROWS, PLAIN = 1_000_000, 0.98
"""With so much information already, training would cost memory and gain nothing."""
PILOT_ROWS = 4_000
OFTEN_NATS = 4.0
"""Faint evidence fits some losses to any signal, so frequent ones must beat rare ones by so much."""
Fit = Callable[["Content"], Model]


def fit_model(recording: Recording, law: str, settings: Settings, names: Sequence[str], is_placed: bool) -> Model:
    """Learn what gaps look like in this signal. No time reaches training.

    `law` may be "auto". `names` are all the table's columns. `is_placed` says that hints can place the rows alone.
    """
    budget = settings.budget
    if settings.checkpoint is not None:
        check_outputs([settings.checkpoint], recording.paths)
        job = retiming_job(recording.fingerprint, law, budget.seed, budget.effort)
        checkpoint = Checkpoint(settings.checkpoint, job, partial(retiming_checkpoint, law=law))
        budget = replace(budget, checkpoint=checkpoint)

    # Filler holds no observation, so the sources never see it.
    real = recording.without(recording.suspected_filler)
    unused = tuple(name for name in names if name not in real.columns)
    if real.gap_count < FEWEST_GAPS or not real.columns:
        if not is_placed or real.kind != TABLE:
            raise StrodeError(
                f"too few rows: they make {real.gap_count} gaps and fitting needs at least {FEWEST_GAPS}; "
                "give --stamps or --counter, join similar recordings with --by, or use --model"
            )
        return replace(Model.without_sources(real, Drops.name if law == "auto" else law), unused=unused)

    # Each source learns to give evidence, and earns its weight on rows that it did not train on.
    centre, spread = real.scaling()
    fitted, calibration = fit_sources(real.signal(centre, spread), law, budget)
    grounds = fitted.grounds or ("from the data" if calibration.weights else "as the law that promises least")
    notes = (f"chose {fitted.law} {grounds}; --gaps overrides that",) * (law == "auto")
    learned = fitted.law, fitted.grid, fitted.prior, fitted.sources, calibration
    return Model(real.columns, centre, spread, *learned, real.fingerprint, unused, notes)


def fit_own_model(content: "Content") -> Model:
    data = content.dataset
    is_placed = bool(data.hints.that(Trait.POSITIONS))
    return fit_model(data.sample.recording, content.law, content.settings, data.names, is_placed)


class Content:
    """`law` is the gap law as far as it is known. The `model` is the one given, or else comes from `fit`."""

    def __init__(self, dataset: Dataset, settings: Settings, law: str, fit: Fit = fit_own_model) -> None:
        self.dataset, self.settings, self.law, self._fit = dataset, settings, law, fit
        self.model = dataset.wanted if isinstance(dataset.wanted, Model) else None
        self.schedule: Schedule | None = None

    def fitted(self) -> Model:
        if self.model is None:
            self.model = self._fit(self)
            self.law = self.model.law
        return self.model

    @property
    def is_trained(self) -> bool:
        """Whether the model had any effort spent on it, or would have if one were needed."""
        if self.model is None:
            return self.settings.budget.effort > 0
        return any(source.needs_training for source in self.model.sources.values())

    @cached_property
    def real(self) -> Recording:
        """The sample of the rows, without filler."""
        recording = self.dataset.sample.recording
        return recording.without(recording.suspected_filler)

    @cached_property
    def calibrated(self) -> Model:
        """The model, weighed on this very stream. A long one whose losses are plain without training gets none."""
        is_long = self.dataset.rows > FEWEST_UNTRAINED_ROWS and self.dataset.template.kind == TABLE
        may_skip = self.model is None and self.settings.budget.effort and self.settings.checkpoint is None
        if is_long and may_skip and self.law == Drops.name and self._untrained.calibration.information >= PLAIN:
            return self._untrained
        model = self.fitted()
        if self.real.gap_count < FEWEST_GAPS:
            return model
        return model.calibrated_for(self.real, self.settings.budget.progress)

    @property
    def notes(self) -> list[str]:
        if self.real.gap_count >= FEWEST_GAPS:
            return [*self.calibrated.notes]
        if self.fitted().sources:
            return [*self.fitted().notes, "too few rows to check the model on, so it is trusted as it was fitted"]
        return ["too few rows to read the signal, so the hints alone place them"]

    def evidence(self, recording: Recording, asked: Flags) -> Singles:
        """(row, bin): what the signal says of the gaps before the `asked` rows. It is flat on the others."""
        model, progress = self.calibrated, self.settings.budget.progress
        shown = widened(asked, CONTEXT_ROWS)
        evidence = np.zeros((len(asked), model.grid.size), np.float32)
        if shown.mean() > 0.5 or recording.kind != TABLE:
            evidence = model.evidence(model.signal(recording), progress)
        elif asked.any() and model.used:
            context = model.signal(recording.spread(PILOT_ROWS, PILOT_ROWS // 8))
            evidence[shown] = model.evidence(
                replace(model.signal(recording.stretches(shown)), context=context), progress
            )
        if model.grid.lattice and model.used and recording.kind == TABLE:
            evidence[asked] = against_habits(evidence[asked], recording.values[asked], model.grid)
        evidence[~asked] = 0
        return evidence

    def screened(self, recording: Recording) -> tuple[Flags, float] | None:
        """The gaps that a cheap screen leaves open, and the share of losses among them. None if all are to be read."""
        is_long = self.dataset.rows > FEWEST_SCREENED_ROWS and recording.kind == TABLE and not recording.is_permuted
        if not (is_long and self.calibrated.grid.lattice):
            return None
        if not self.calibrated.used:
            return np.zeros(len(recording.values), bool), 0.0
        return None if self._loses_often else Screen.fit(recording.values).open_gaps(recording.values)

    @cached_property
    def _loses_often(self) -> bool:
        """Frequent losses may each be too faint for the screen, and yet add up."""
        model, pilot = self.calibrated, self.real.spread(PILOT_ROWS, PILOT_ROWS // 4)
        evidence = self.evidence(pilot, np.ones(len(pilot.values), bool))
        law = fit_law([Drops()], evidence, np.diff(pilot.sequence, prepend=-1) > 0, model.grid)
        rate, burst = law.describe().values()
        often, seldom = (Drops(loss, burst).pmf(model.grid) for loss in (rate, MOST_OPEN_SHARE))
        likelihood = likelihoods(evidence)
        gain = (np.log(likelihood @ often) - np.log(likelihood @ seldom)).sum()
        return bool(rate > 8 * MOST_OPEN_SHARE and gain > OFTEN_NATS)

    def loaded(self, start: int, stop: int) -> tuple[Recording, Readings | None]:
        return self.dataset.loaded(start, stop)

    @cached_property
    def surveyed(self) -> Model:
        """For what is asked after the analysis: the calibrated model or, if none was needed, one with no training."""
        return self._untrained if self.model is None else self.calibrated

    @cached_property
    def _untrained(self) -> Model:
        untrained = replace(self.settings, budget=replace(self.settings.budget, effort=0), checkpoint=None)
        return Content(self.dataset, untrained, self.law).calibrated

    @property
    def information(self) -> float:
        return self.surveyed.calibration.information


def content_of(timing: Timing) -> Content:
    content = source_of(timing)
    assert isinstance(content, Content)
    return content
