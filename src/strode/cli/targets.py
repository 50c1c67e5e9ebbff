"""Which files each input's results go to."""

import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from strode.cli.options import Job
from strode.clock.hints.base import Hints
from strode.clock.hints.registry import Trait
from strode.data.events import EVENT_COLUMNS
from strode.data.timing import OUTPUT_COLUMNS
from strode.errors import StrodeError
from strode.io.atomic import check_distinct, check_outputs, make_folder
from strode.io.tables import check_table_name, column_names, table_ending
from strode.repair.tables import SPREAD_ENDING

ENDINGS = (".html", ".htm", ".mp4", ".edf", ".bdf", ".wav", ".flac", ".fif")
KeepsFormat = Callable[[Path, Path], bool]
"""Whether a source is written back whole to an output."""


class Target(NamedTuple):
    source: Path
    output: Path
    table: Path
    """The output itself, or the list of frames beside a video."""
    report: Path | None
    events: Path | None

    @property
    def written(self) -> list[Path]:
        return [*dict.fromkeys((self.output, self.table)), *filter(None, (self.report, self.events))]


def is_batch(job: Job) -> bool:
    """A pattern may match one file today and many tomorrow, so a folder that exists makes a batch too."""
    return len(job.sources) > 1 or job.output.is_dir()


def checked_targets(
    job: Job, writes_video: bool, device_endings: Collection[str], keeps_format: KeepsFormat
) -> list[Target]:
    if is_batch(job):
        targets = _in_folders(job, writes_video, keeps_format)
    else:
        is_known = job.output.name.lower().endswith(tuple(device_endings)) or keeps_format(job.sources[0], job.output)
        targets = [_as_named(job, writes_video, is_known)]
    shared = [path for path in (job.save_model, job.checkpoint) if path]
    outputs = [*(path for target in targets for path in target.written), *shared]
    check_distinct(outputs, [path for path in (*job.sources, job.model, job.table) if path])
    folders = {source.resolve() for source in job.sources if source.is_dir()}
    if inside := [path for path in outputs if path.exists() and path.parent.resolve() in folders]:
        raise StrodeError(f"{inside[0].parent} is the input, and nothing in it is overwritten; choose another name")
    if is_batch(job):
        for target in targets:
            _check_only_results_are_replaced(target)
        make_folder(job.output)
    elif writes_video:
        _check_only_results_are_replaced(targets[0]._replace(output=targets[0].table, report=None, events=None))
    check_outputs(shared if is_batch(job) else outputs)
    return targets


def check_report_name(report: Path | None) -> None:
    if report and report.suffix.lower() not in (".html", ".htm"):
        raise StrodeError(f"--report writes a web page; end the name {report.name} in .html")


def _as_named(job: Job, writes_video: bool, is_known: bool) -> Target:
    check_report_name(job.report)
    target = Target(job.sources[0], job.output, _table_of(job.output, writes_video), job.report, job.events)
    for table in filter(None, (None if is_known else target.table, target.events)):
        check_table_name(table)
    return target


def _in_folders(job: Job, writes_video: bool, keeps_format: KeepsFormat) -> list[Target]:
    """Inputs keep their paths below the folder that holds them all, since many may share one name."""
    if len(job.sources) > 1 and (own := ["table"] * bool(job.table) + Hints.of(job.known).that(Trait.TOTAL)):
        raise StrodeError(f"--{own[0]} describes one input, and there are several; run them one by one, with --model")
    for flag, folder in (("-o", job.output), ("--report", job.report), ("--events", job.events)):
        if folder and not folder.is_dir() and (folder.exists() or table_ending(folder) or folder.suffix in ENDINGS):
            raise StrodeError(f"with several inputs, {flag} names a folder; got {folder}")
    places = [Path(os.path.normpath(source.absolute())) for source in job.sources]
    root, targets = os.path.commonpath([place.parent for place in places]), []
    stems = Counter(map(_without_ending, set(places)))
    for source, place in zip(job.sources, places, strict=True):
        # log.1 and log.2 keep their endings, which alone tell them apart.
        name = (place if stems[_without_ending(place)] > 1 else _without_ending(place)).relative_to(root)
        output = job.output / f"{name}{'.mp4' if writes_video else table_ending(place) or '.csv'}"
        if keeps_format(place, place):
            output = job.output / place.relative_to(root)
        report, events = job.report and job.report / f"{name}.html", job.events and job.events / f"{name}.events.csv"
        targets.append(Target(source, output, _table_of(output, writes_video), report, events))
    return targets


def _without_ending(path: Path) -> Path:
    return path if path.is_dir() else path.with_name(path.name.removesuffix(table_ending(path) or path.suffix))


def _are_event_columns(names: Iterable[str]) -> bool:
    return ({*names} - {"stream"}) | {"row_low", "row_high"} == {*EVENT_COLUMNS}


def _check_only_results_are_replaced(target: Target) -> None:
    """The user did not type these names, so a file that has one may be their own."""
    if not (existing := [path for path in target.written if path.is_file()]):
        return
    # A video is known by the list of frames beside it.
    is_result = _are_result_columns(column_names(target.table))
    for path in existing:
        is_ours = _are_event_columns(column_names(path)) if path == target.events else is_result
        if not (_is_report(path) if path == target.report else is_ours):
            raise StrodeError(f"{path} exists and is no earlier result; remove it, or write somewhere else")


def _are_result_columns(names: list[str]) -> bool:
    """Whether every column that one of the commands adds is there, under one prefix."""
    for prefix in (name.removesuffix("time_est") for name in names if name.endswith("time_est")):
        added = {name.removeprefix(prefix) for name in names if name.startswith(prefix)}
        has_spreads = any(name + SPREAD_ENDING in added for name in names)
        repaired = has_spreads and ("invented" in added or {"time_low", "time_high"} <= added)
        if repaired or set(OUTPUT_COLUMNS) <= added or {"invented", "input_before", "input_after"} <= added:
            return True
    return False


def _is_report(path: Path) -> bool:
    with suppress(OSError), path.open("rb") as page:
        return b": recovered timing</title>" in page.read(4096)
    return False


def _table_of(output: Path, writes_video: bool) -> Path:
    return output.with_suffix(".frames.csv") if writes_video else output
