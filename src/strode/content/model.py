"""Everything that fitting learns: how it is read on a recording, and how it is saved."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np

from strode.content.calibration import Calibration
from strode.content.calibration_fitting import LONG_ROWS, calibrate, hidden_row_test
from strode.content.registry import SOURCES, imported
from strode.content.source import SEARCHED_ROWS, EvidenceSource, Training, read_sources
from strode.data import TABLE, Flags, Floats, Grid, Recording, Signal, Singles
from strode.data.recording import spread_sample
from strode.errors import StrodeError
from strode.io.model_file import Arrays, read_model, write_model
from strode.priors.registry import checked_name
from strode.support.progress import Progress
from strode.training.holdout import LONGEST_STRETCH, held_out_rows
from strode.training.thinning import TESTED_GAPS

CALIBRATION_KEYS = {"bias": 0.0, "carried": 0.0, "lookalikes": 0.0, "noticed": None}
"""With what stands in for each, in a file that lacks it."""
CHUNK_ROWS = 50_000
CHUNK_MARGIN = 320
PLAIN_INFORMATION = 0.99
"""On a long recording whose hidden rows were as good as all found, the sources' quick readings will do."""


@dataclass(frozen=True)
class Model:
    columns: tuple[str, ...]
    centre: Floats
    spread: Floats
    law: str
    grid: Grid
    prior: Floats
    """The probability of each bin, as the sources assume it. The posterior fits the law again to each recording."""
    sources: Mapping[str, EvidenceSource]
    calibration: Calibration
    fitted_on: str
    """The fingerprint of the recording."""
    unused: tuple[str, ...] = ()
    """The columns that were no part of the signal."""
    notes: tuple[str, ...] = ()

    @classmethod
    def without_sources(cls, recording: Recording, law: str) -> "Model":
        """For a recording whose content cannot be read, so that the hints alone place its rows."""
        grid, prior = Training.rough_prior(law)
        centre, spread = recording.scaling()
        return cls(recording.columns, centre, spread, law, grid, prior, {}, Calibration({}), recording.fingerprint)

    @property
    def reads(self) -> str:
        return next((source.reads for source in self.sources.values()), TABLE)

    @property
    def used(self) -> list[EvidenceSource]:
        """The sources that earned a weight."""
        return [self.sources[name] for name in self.calibration.weights]

    def signal(self, recording: Recording) -> Signal:
        return recording.signal(self.centre, self.spread)

    def calibrated_for(self, recording: Recording, progress: Progress) -> "Model":
        """Another recording may be noisier, or something else altogether. None of its rows was trained on."""
        if recording.fingerprint == self.fitted_on:
            return self
        progress("Weighing the evidence", 0.0)
        test = hidden_row_test(self.sources, self.signal(recording), self.unseen_rows(recording), self.grid, seed=0)
        return replace(self, calibration=calibrate(self.sources, test, self.grid, self.prior, len(recording.values)))

    def unseen_rows(self, recording: Recording) -> Flags:
        """Stretches that training did not see, enough for a hidden-row test."""
        # A source that learns as it reads needs most rows left over.
        if recording.fingerprint == self.fitted_on or any(source.leads for source in self.sources.values()):
            return held_out_rows(self.signal(recording))
        return spread_sample(len(recording.values), TESTED_GAPS // 2, LONGEST_STRETCH)

    def evidence(self, signal: Signal, progress: Progress) -> Singles:
        """The calibrated evidence (row, bin). It is read in chunks, whose margins are wider than any source can see."""
        evidence = np.empty((len(signal), self.grid.size), np.float32)
        is_plain = len(signal) > LONG_ROWS and self.calibration.information > PLAIN_INFORMATION
        sources = [source.quickened() if is_plain else source for source in self.used]
        for start in range(0, len(signal), CHUNK_ROWS):
            progress("Reading the gaps", start / len(signal))
            first = max(0, start - CHUNK_MARGIN)
            stop = min(len(signal), start + CHUNK_ROWS + CHUNK_MARGIN)
            rows = np.arange(first - signal.before[first] % SEARCHED_ROWS, stop)
            chunk = signal.part(rows)
            readings = read_sources(sources, chunk, self.grid, self.prior)
            part = self.calibration.apply(readings, self.grid, len(chunk), chunk.faint())
            if not any(source.leads for source in sources):
                part[chunk.at_rest()] = 0
            evidence[start : start + CHUNK_ROWS] = part[start - rows[0] :][:CHUNK_ROWS]
        return evidence

    def save(self, path: Path) -> None:
        """The keys are those of format 1, and never change."""
        weights, *others = self.calibration
        settings = {
            "columns": list(self.columns),
            "centre": self.centre.tolist(),
            "spread": self.spread.tolist(),
            "fitted_on": self.fitted_on,
            "law": self.law,
            "grid": {**asdict(self.grid), "lattice": self.grid.lattice},
            "sources": {name: source.sizes for name, source in self.sources.items()},
            "blend": {"weights": [*weights.items()], **dict(zip(CALIBRATION_KEYS, others, strict=True))},
            "unused": list(self.unused),
        }
        arrays = {f"{name}.{key}": array for name in self.sources for key, array in self.sources[name].arrays().items()}
        write_model(path, settings, {"masses": self.prior, **arrays})

    @classmethod
    def load(cls, path: Path, device: str) -> "Model":
        settings, arrays = read_model(path)
        kinds = {source.name: source for source in SOURCES}
        try:
            prior = arrays.pop("masses")
            learned: dict[str, Arrays] = {name: {} for name in settings["sources"]}
            for key, array in arrays.items():
                name, _, part = key.partition(".")
                learned[name][part] = array
            sizes = settings["sources"]
            sources = {name: imported(kinds[name]).restore(sizes[name], learned[name], device) for name in learned}
            saved = settings["blend"]
            centre, spread = np.array([settings["centre"], settings["spread"]], dtype=np.float64)
            calibration = Calibration(dict(saved["weights"]), *(saved.get(*key) for key in CALIBRATION_KEYS.items()))
            columns = tuple(settings["columns"])
            unused = tuple(settings["unused"])
            law = checked_name(settings["law"])
            grid = Grid.restore(**settings["grid"])
            return cls(columns, centre, spread, law, grid, prior, sources, calibration, settings["fitted_on"], unused)
        except (KeyError, TypeError, ValueError, RuntimeError) as error:
            raise StrodeError(f"{path} is damaged: its settings and weights do not make a model") from error
