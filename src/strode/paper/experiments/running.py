"""Training and scoring every run of an experiment that is not yet done."""

from collections.abc import Iterator, Sequence
from itertools import product

from strode.paper.experiments.answers import answer, as_video
from strode.paper.experiments.folder import Folder, Run
from strode.paper.experiments.outcomes import Outcome
from strode.paper.experiments.plans import CONTROLS, DEFAULT, SUPERVISED
from strode.paper.model import Model
from strode.retimer import Retimer
from strode.simulate.splits import Splits
from strode.support.progress import Progress
from strode.training.distributed import broadcast, is_leader


def run_missing(
    folder: Folder, models: Sequence[str], seeds: Sequence[int], device: str, progress: Progress
) -> Iterator[Run]:
    """Yields each run as it ends, in the process that leads. A seed draws the data too, so controls have a spread."""
    for seed, dataset in product(seeds, folder.plan.datasets):
        runs = [run for model in models if not folder.file(run := Run(dataset, model, seed), ".npz").exists()]
        if not (runs := broadcast(runs)):
            continue
        progress(f"Drawing the {dataset} set", 0.0)
        data = folder.plan.data(dataset, seed)
        for run in runs:
            model = _trained(folder, run, data, device, progress)
            if not is_leader():
                continue
            if model:
                model.save(folder.file(run, ".safetensors"))
            Outcome.of(answer(run.model, model, data), data.test).save(folder.file(run, ".npz"))
            folder.file(run, ".checkpoint").unlink(missing_ok=True)
            yield run


def _trained(folder: Folder, run: Run, data: Splits, device: str, progress: Progress) -> Model | Retimer | None:
    training = data.train.sequences
    validation = data.validation.sequences
    checkpoint = folder.file(run, ".checkpoint")
    if run.model in CONTROLS:
        return None
    if run.model == DEFAULT:
        retimer = Retimer(seed=run.seed, device=device, effort=folder.plan.effort, progress=progress)
        return retimer.fit(as_video(training) if training.ndim > 3 else training, checkpoint=checkpoint)
    times = [split.times if run.model in SUPERVISED else None for split in data]
    name = run.model.removesuffix("-supervised")
    model = Model(name, seed=run.seed, device=device, progress=progress, **folder.plan.settings)
    return model.fit(training, validation=validation, times=times[0], validation_times=times[1], checkpoint=checkpoint)
