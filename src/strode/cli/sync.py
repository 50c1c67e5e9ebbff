"""strode sync"""

import json
import os
import re
from collections import Counter
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from strode.cli.console import complain, plain_messages, warn
from strode.errors import StrodeError
from strode.io.atomic import check_distinct, check_outputs, make_folder, whole_file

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
    from strode.io.tables import column_names
    from strode.sync.aligning import TIME_COLUMNS, Alignment
    from strode.sync.tables import write_stream

    outputs = [_outputs(result, source, folder) for result, source in zip(results, inputs[1:], strict=True)]
    uses = Counter(str(path).casefold() for paths in outputs for path in paths.values())
    kept = []
    for result, source, paths in zip(results, inputs[1:], outputs, strict=True):
        try:
            check_distinct([*paths.values()], inputs)
            for path in paths.values():
                if uses[str(path).casefold()] > 1:
                    raise StrodeError(f"another input would be written to {path} too; rename one, or merge them")
                # The user did not type this name, so a file that has it may be their own.
                if path.exists() and not {*TIME_COLUMNS} <= {*column_names(path)}:
                    raise StrodeError(f"{path} exists and is no earlier result; remove it, or write somewhere else")
            with ExitStack() as drafts:
                for name, path in paths.items():
                    for note in write_stream(result, name, source, drafts.enter_context(whole_file(path))):
                        warn(f"{source}: {note}")
            written += paths.values()
            kept.append(result)
        except StrodeError as error:
            kept.append(Alignment(file=result.file, verdict="unusable", reason=str(error)))
    return kept


def _outputs(result: "Alignment", source: Path, folder: Path) -> dict[str, Path]:
    """A table keeps its name. Other formats have no place for a row's time, so each stream becomes a table."""
    from strode.io.tables import table_ending

    paths = {}
    for name, timing in result._devices[1].timings.items() if result.verdict == "aligned" else ():
        ending = table_ending(source) or (".parquet" if timing._layout.stream.frames is None else ".csv")
        stem = ".".join(filter(None, [_stem(source), re.sub(r"[^\w+-]+", "_", name).strip("_")]))
        paths[name] = folder / (stem + ending)
    return paths


def _stem(source: Path) -> str:
    from strode.io.tables import table_ending

    return source.absolute().name.removesuffix(table_ending(source) or source.suffix)


def _write_merged(results: list["Alignment"], inputs: list[Path], rate: float | None, path: Path) -> None:
    from strode.data.table import unique_names
    from strode.io.tables import check_table_name, write_table
    from strode.sync.tables import merged

    first, *labels = unique_names(map(_stem, inputs))
    aligned = {label: result for label, result in zip(labels, results, strict=True) if result.verdict == "aligned"}
    table, outside = merged(next(iter(aligned.values()))._devices[0], aligned, first, rate)
    check_table_name(path, *table.shape)
    write_table(table, path)
    if outside:
        warn("the merged table leaves out the markers and events from before or after the reference")
