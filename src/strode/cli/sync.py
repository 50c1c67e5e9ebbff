"""strode sync"""

import json
import os
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from strode.cli.console import complain, plain_messages, warn
from strode.errors import StrodeError
from strode.io.atomic import check_distinct, check_outputs, make_folder, whole_file, whole_files

if TYPE_CHECKING:
    from strode.sync.aligning import Alignment

STATUSES = {"unusable": 1, "unsure": 4, "aligned": 0}
"""Of several inputs, the first of these that occurs."""


def sync(
    reference: Annotated[Path, typer.Argument(help="The input whose clock the others are put on.")],
    others: Annotated[list[Path], typer.Argument(metavar="OTHER...", help="Tables, device files or videos.")],
    output: Annotated[
        str | None, typer.Option("--output", "-o", metavar="PATH", help="A folder, or one table to merge all into.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print a list with an object for each other input.")] = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write a page, .html.")] = None,
    to_rate: Annotated[float | None, typer.Option(metavar="HZ", help="Merge onto an even grid.")] = None,
    streams: Annotated[str, typer.Option(metavar="A,B", help="Use these streams, where an input has them.")] = "",
    columns: Annotated[str, typer.Option(metavar="A,B", help="Match these columns, where an input has them.")] = "",
    max_offset: Annotated[
        float | None, typer.Option(metavar="SECONDS", help="The most that two clocks differ.")
    ] = None,
    rate: Annotated[float | None, typer.Option(metavar="HZ", help="For inputs with no times and no rate.")] = None,
    time_unit: Annotated[str | None, typer.Option(metavar="UNIT", help="For times whose unit nothing gives.")] = None,
) -> None:
    """Put other devices on the reference's clock, by shared events or signals: aligned (exit 0) or unsure (4)."""
    with plain_messages():
        from strode.cli.targets import check_report_name
        from strode.io.tables import check_table_name
        from strode.support.checks import check_positive
        from strode.sync import aligning

        inputs, target = [reference, *others], Path(output) if output else None
        is_folder = target is not None and (target.is_dir() or not target.suffix or str(output).endswith(os.sep))
        table = None if is_folder else target
        check_positive(to_rate, "--to-rate")
        if to_rate and table is None:
            raise StrodeError("--to-rate applies to one merged table; give -o a name such as merged.parquet")
        if table:
            check_table_name(table)
        check_report_name(report)
        if target and is_folder:
            make_folder(target)
        check_outputs([*filter(None, (table, report))], inputs)

        names = [[name.strip() for name in text.split(",") if name.strip()] for text in (streams, columns)]
        results = aligning.sync(
            *inputs, streams=names[0], columns=names[1], max_offset=max_offset, rate=rate, time_unit=time_unit
        )
        written: list[Path] = []
        if target and is_folder:
            results = _write_each(results, inputs, target, written)
        with ExitStack() as drafts:
            if table and any(result.verdict == "aligned" for result in results):
                _write_merged(results, inputs, to_rate, drafts.enter_context(whole_file(table)))
                written.append(table)
            if report:
                from strode.report.sync_page import sync_page

                page = sync_page(reference.name, results)
                drafts.enter_context(whole_file(report)).write_text(page, encoding="utf-8", errors="replace")
                written.append(report)
        _tell(results, written, as_json)
    verdicts = {result.verdict for result in results}
    raise typer.Exit(next(status for verdict, status in STATUSES.items() if verdict in verdicts))


def _tell(results: list["Alignment"], written: list[Path], as_json: bool) -> None:
    for result in results:
        if result.verdict == "unusable":
            complain(result.reason if str(result.file) in result.reason else f"{result.file}: {result.reason}")
        elif not as_json:
            typer.echo(result.summary())
    if as_json:
        typer.echo(json.dumps([result.to_dict() for result in results if result.verdict != "unusable"], indent=1))
    elif written:
        typer.echo(f"Wrote {', '.join(map(str, written))}.")


def _write_each(results: list["Alignment"], inputs: list[Path], folder: Path, written: list[Path]) -> list["Alignment"]:
    """An input whose files cannot be written becomes unusable, and the others still get theirs."""
    from strode.sync.aligning import Alignment
    from strode.sync.outputs import outputs

    sources = inputs[1:]
    plans = [
        outputs(result, source) if result.verdict == "aligned" else {}
        for result, source in zip(results, sources, strict=True)
    ]
    uses = Counter(name.casefold() for plan in plans for name in plan)
    kept = []
    for result, source, plan in zip(results, sources, plans, strict=True):
        try:
            paths = [folder / name for name in plan]
            check_distinct(paths, inputs)
            if twice := [path for path in paths if uses[path.name.casefold()] > 1]:
                raise StrodeError(f"another input would be written to {twice[0]} too; rename one, or merge them")
            _check_earlier(paths)
            with whole_files(inputs) as draft:
                notes = [note for name, write in plan.items() for note in write(draft(folder / name)) or ()]
            for note in dict.fromkeys(notes):
                warn(f"{source}: {note}")
            written += paths
            kept.append(result)
        except StrodeError as error:
            kept.append(Alignment(file=result.file, verdict="unusable", reason=str(error)))
    return kept


def _check_earlier(paths: list[Path]) -> None:
    """The user did not type these names, so a file that has one may be their own. A map vouches for those beside it."""
    from strode.io.tables import column_names
    from strode.sync.aligning import TIME_COLUMNS
    from strode.sync.outputs import MAP_ENDING

    maps = [path for path in paths if path.name.endswith(MAP_ENDING)]
    for path in filter(Path.exists, paths):
        table = maps[0] if maps else path
        if not (table.is_file() and {*TIME_COLUMNS} <= {*column_names(table)}):
            raise StrodeError(f"{path} exists and is no earlier result; remove it, or write somewhere else")


def _write_merged(results: list["Alignment"], inputs: list[Path], rate: float | None, path: Path) -> None:
    from strode.data.table import unique_names
    from strode.io.tables import check_table_name, write_blocks
    from strode.sync.merging import MergedTable
    from strode.sync.outputs import stem_of

    first, *labels = unique_names(map(stem_of, inputs))
    aligned = {label: result for label, result in zip(labels, results, strict=True) if result.verdict == "aligned"}
    table = MergedTable(next(iter(aligned.values()))._devices[0], aligned, first, rate)
    check_table_name(path, table.rows, table.width)
    # Text from any other format must not become a formula.
    write_blocks(table.blocks(), path, next((each for each in inputs if each.suffix.lower() != ".csv"), inputs[0]))
    if table.markers_outside:
        warn("the merged table leaves out the markers and events from before or after the reference")
