"""Training and scoring every run of an experiment that is not yet done."""

from collections.abc import Iterator, Sequence
from itertools import product

from strode.paper.experiments.controls import control_answer
from strode.paper.experiments.default_frames import as_video, default_frames_answer
from strode.paper.experiments.default_model import default_answer
from strode.paper.experiments.folder import Folder, Run
from strode.paper.experiments.outcomes import Answer, Outcome
from strode.paper.experiments.plans import CONTROLS, DEFAULT, SUPERVISED
from strode.paper.model import Model
from strode.progress import Progress
from strode.retimer import Retimer
from strode.simulate.splits import Splits


def run_missing(
    folder: Folder, models: Sequence[str], seeds: Sequence[int], device: str, progress: Progress
) -> Iterator[Run]:
    """Yields each run as it ends. A seed draws the data too, so the controls have a spread."""
    for seed, dataset in product(seeds, folder.plan.datasets):
        runs = [run for model in models if not folder.file(run := Run(dataset, model, seed), ".npz").exists()]
        if not runs:
            continue
        progress(f"Drawing the {dataset} set", 0.0)
        data = folder.plan.data(dataset, seed)
        for run in runs:
            Outcome.of(_answer(folder, run, data, device, progress), data.test).save(folder.file(run, ".npz"))
            folder.file(run, ".checkpoint").unlink(missing_ok=True)
            yield run


def _answer(folder: Folder, run: Run, data: Splits, device: str, progress: Progress) -> Answer:
    training, validation, test = (split.sequences for split in data)
    if run.model in CONTROLS:
        return control_answer(run.model, training, test)
    if run.model == DEFAULT:
        retimer = Retimer(seed=run.seed, device=device, effort=folder.plan.effort, progress=progress)
        is_video = training.ndim > 3
        retimer.fit(as_video(training) if is_video else training).save(folder.file(run, ".safetensors"))
        return (default_frames_answer if is_video else default_answer)(retimer, validation, test)
    times = [split.times if run.model in SUPERVISED else None for split in data]
    name, checkpoint = run.model.removesuffix("-supervised"), folder.file(run, ".checkpoint")
    model = Model(name, seed=run.seed, device=device, progress=progress, **folder.plan.settings)
    model.fit(training, validation=validation, times=times[0], validation_times=times[1], checkpoint=checkpoint)
    model.save(folder.file(run, ".safetensors"))
    result = model.infer(test, times=times[2])
    return Answer(result.times, result.predictions, result.forecasts)
