"""strode sample"""

from pathlib import Path
from typing import Annotated

import typer

from strode.cli.console import Seed, plain_messages
from strode.errors import StrodeError
from strode.io.atomic import check_outputs, whole_file
from strode.training.setting import checked_seed

Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="The default is sample.csv.")]


def sample(output: Output = None, seed: Seed = 0) -> None:
    """Write a simulated wearable's log to try the commands on, and say what is wrong with it."""
    with plain_messages():
        import numpy as np

        from strode.simulate.device import stamped_on_device

        path = output or Path("sample.csv")
        if output is None and path.exists():
            raise StrodeError(f"{path} exists already; name it with -o to replace it, or choose another name")
        if path.suffix.lower() != ".csv":
            raise StrodeError(f"the sample is a CSV file, so its name must end in .csv; got {path}")
        check_outputs([path])
        table, ticks = stamped_on_device(np.random.default_rng(checked_seed(seed)))
        with whole_file(path) as draft:
            table.to_csv(draft, index=False)
        losses = [f"{gap - 1} before row {row:,}" for row, gap in enumerate(np.diff(ticks), 2) if gap > 1]
        typer.echo(f"Wrote {path}, with {len(table):,} rows. Samples were lost: {', '.join(losses)}.")
