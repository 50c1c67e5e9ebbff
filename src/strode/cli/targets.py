"""Which files each input's results go to."""

import os
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from strode.cli.options import Job
from strode.errors import StrodeError
from strode.io.atomic import check_distinct, check_outputs, make_folder
from strode.io.files import check_table_name, column_names, table_ending

ENDINGS = (".html", ".htm", ".mp4")


class Target(NamedTuple):
    source: Path
    output: Path
    table: Path
    """The output itself, or the list of frames beside a video."""
    report: Path | None

    @property
    def written(self) -> list[Path]:
        return [*dict.fromkeys(filter(None, (self.output, self.table, self.report)))]


def is_batch(job: Job) -> bool:
    """A pattern may match one file today and many tomorrow, so a folder that exists makes a batch too."""
    return len(job.sources) > 1 or job.output.is_dir()


def checked_targets(job: Job, writes_video: bool) -> list[Target]:
    targets = _in_folders(job, writes_video) if is_batch(job) else [_as_named(job, writes_video)]
    shared = [path for path in (job.save_model, job.checkpoint) if path]
    outputs = [*(path for target in targets for path in target.written), *shared]
    check_distinct(outputs, [path for path in (*job.sources, job.model, job.table) if path])
    folders = {source.resolve() for source in job.sources if source.is_dir()}
    if inside := [path for path in outputs if path.exists() and path.parent.resolve() in folders]:
        raise StrodeError(f"{inside[0].parent} is the input, and nothing in it is overwritten; choose another name")
    if is_batch(job):
        _check_no_recording_is_replaced(targets)
        make_folder(job.output)
    check_outputs(shared if is_batch(job) else outputs)
    return targets


def _as_named(job: Job, writes_video: bool) -> Target:
    if job.report and job.report.suffix.lower() not in (".html", ".htm"):
        raise StrodeError(f"--report writes a web page; end the name {job.report.name} in .html")
    target = Target(job.sources[0], job.output, _table_of(job.output, writes_video), job.report)
    check_table_name(target.table)
    return target


def _in_folders(job: Job, writes_video: bool) -> list[Target]:
    """Inputs keep their paths below the folder that holds them all, since many may share one name."""
    for flag in ("table", "missing", "duration") if len(job.sources) > 1 else ():
        if getattr(job, flag) is not None:
            raise StrodeError(f"--{flag} describes one input, and there are several; run them one by one, with --model")
    for flag, folder in (("-o", job.output), ("--report", job.report)):
        if folder and not folder.is_dir() and (folder.exists() or table_ending(folder) or folder.suffix in ENDINGS):
            raise StrodeError(f"with several inputs, {flag} names a folder; got {folder}")
    places = [Path(os.path.normpath(source.absolute())) for source in job.sources]
    root, targets = os.path.commonpath([place.parent for place in places]), []
    stems = Counter(map(_without_ending, set(places)))
    for source, place in zip(job.sources, places, strict=True):
        # log.1 and log.2 keep their endings, which alone tell them apart.
        name = (place if stems[_without_ending(place)] > 1 else _without_ending(place)).relative_to(root)
        output = job.output / f"{name}{'.mp4' if writes_video else table_ending(place) or '.csv'}"
        targets.append(
            Target(source, output, _table_of(output, writes_video), job.report and job.report / f"{name}.html")
        )
    return targets


def _without_ending(path: Path) -> Path:
    return path if path.is_dir() else path.with_name(path.name.removesuffix(table_ending(path) or path.suffix))


def _check_no_recording_is_replaced(targets: list[Target]) -> None:
    """These names were not typed, so only an earlier result may be replaced. Every result names its times."""
    for target in targets:
        if target.table.is_file() and not any("time_est" in name for name in column_names(target.table)):
            raise StrodeError(f"{target.table} exists and is no earlier result; remove it, or choose another folder")


def _table_of(output: Path, writes_video: bool) -> Path:
    return output.with_suffix(".frames.csv") if writes_video else output
