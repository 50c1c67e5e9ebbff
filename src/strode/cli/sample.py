"""strode sample"""

from pathlib import Path
from typing import Annotated

import typer

from strode.cli.console import Seed, plain_messages
from strode.errors import StrodeError
from strode.io.atomic import check_outputs, whole_file
from strode.training.setting import checked_seed

Output = Annotated[Path | None, typer.Option("--output", "-o", metavar="FILE", help="The default is sample.csv.")]
Pair = Annotated[bool, typer.Option("--pair", help="Write imu.csv and mocap.csv, two devices for sync to align.")]


def sample(output: Output = None, seed: Seed = 0, pair: Pair = False) -> None:
    """Write a simulated wearable's log to try the commands on, and say what is wrong with it."""
    with plain_messages():
        if pair:
            return _write_pair(output, checked_seed(seed))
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


def _write_pair(output: Path | None, seed: int) -> None:
    import numpy as np

    from strode.simulate.pairs import moving_body, on_own_clock

    paths = [Path("imu.csv"), Path("mocap.csv")]
    if output or any(path.exists() for path in paths):
        raise StrodeError("--pair writes imu.csv and mocap.csv; leave out -o, and go to a folder that has neither")
    check_outputs(paths)
    rng = np.random.default_rng(seed)
    imu, mocap = moving_body(rng, 60)
    mocap = on_own_clock(mocap[mocap.true_time >= 5], rng, lost=0.5)
    imu.insert(0, "time", imu.true_time.round(3))
    with whole_file(paths[0]) as first, whole_file(paths[1]) as second:
        imu.drop(columns="true_time").to_csv(first, index=False)
        mocap.drop(columns="true_time").to_csv(second, index=False)
    typer.echo("Wrote imu.csv and mocap.csv. The second starts 5 s into the first, and silently loses 0.5 s.")
