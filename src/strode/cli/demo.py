"""strode demo"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import typer

from strode.cli.console import Device, Effort, Seed, plain_messages, progress_bar
from strode.io.atomic import check_outputs

if TYPE_CHECKING:
    from strode.data import Floats, Timing

ROWS = 3000
RATE = 25.0
NOISE = 0.02

Picture = Annotated[Path, typer.Option("--output", "-o", metavar="FILE", help="The picture: .png, .svg or .pdf.")]
PICTURE = Path("strode-demo.png")


def demo(output: Picture = PICTURE, seed: Seed = 0, effort: Effort = 1.0, device: Device = "cpu") -> None:
    """Check and repair a simulated device's file, then time a signal that has no stamps, and score both."""
    with plain_messages():
        check_outputs([output])
        from matplotlib.figure import Figure

        from strode.report.comparison import draw_comparison
        from strode.report.overview import draw_overview
        from strode.report.style import WIDTH, check_picture, save_picture, unframed
        from strode.retimer import Retimer

        check_picture(output)
        Retimer(seed=seed, device=device, effort=effort)  # A bad option is refused before any work.
        checked = _device_file(seed, device)
        values, times, timing = _random_times(seed, device, effort)
        figure = Figure(figsize=(WIDTH, 9.4), layout="constrained")
        places = figure.add_gridspec(2, hspace=0.04)
        above, below = figure.add_subfigure(places[0]), figure.add_subfigure(places[1])
        above.suptitle("A wearable's file, checked", x=0, ha="left", fontweight="bold")
        below.suptitle("A Lorenz system seen at random times, with no stamps at all", x=0, ha="left", fontweight="bold")
        draw_overview(above, checked)
        draw_comparison(below, values, times, timing)
        save_picture(unframed(figure), output)
        typer.echo(f"Wrote {output}.")


def _device_file(seed: int, device: str) -> "Timing":
    import numpy as np

    from strode.checking import check
    from strode.repair.resampling import resample
    from strode.simulate import device as wearable

    table, ticks = wearable.stamped_on_arrival(np.random.default_rng(seed))
    typer.echo("1. A simulated wearable sends packets over a poor link, and they are stamped on arrival.")
    with TemporaryDirectory() as folder, progress_bar() as progress:
        table.to_csv(file := Path(folder, "wearable.csv"), index=False)
        (result,) = check(file, seed=seed, device=device, progress=progress)
    assert result.timing is not None
    even = resample(result.timing)
    lost = ticks[-1] + 1 - len(set(ticks))
    typer.echo("\n" + result.timing.summary().partition("\nRetimed")[0])
    typer.echo(
        f"\nRepaired: {len(even):,} rows, of which {even.invented.sum():,} are invented; "
        f"{lost:,} were really lost. It has {(even.marker.astype(int) != 0).sum()} markers.\n"
        "Error of the times, as a root mean square:"
    )
    for name, times in (("raw stamps", table.time_s), ("recovered", result.timing.time_est)):
        typer.echo(f"  {name:<12}  {1e3 * np.std(times - ticks / wearable.RATE):.1f} ms")
    return result.timing


def _random_times(seed: int, device: str, effort: float) -> "tuple[Floats, Floats, Timing]":
    """One channel, the true times, and the recovered ones."""
    import numpy as np

    from strode.report.metrics import coverage, skill
    from strode.retimer import retime
    from strode.simulate.lorenz import noisy_lorenz

    typer.echo(f"\n2. A Lorenz system, seen {ROWS:,} times at random with {NOISE:.0%} noise. The times are hidden.")
    rng = np.random.default_rng(seed)
    times = rng.exponential(1 / RATE, ROWS).cumsum()
    rows = noisy_lorenz(times, NOISE, rng)
    with progress_bar() as progress:
        timing = retime(rows, rate=RATE, seed=seed, device=device, effort=effort, progress=progress)
    truth, gaps = np.diff(times), timing.gap_est[1:]
    covered = coverage(gaps, timing.gap_low[1:], timing.gap_high[1:], truth)
    typer.echo("Skill against the true gaps (1 is perfect):")
    typer.echo(f"  even spacing  {abs(skill(np.ones_like(truth), truth)):.3f}")
    typer.echo(f"  strode        {skill(gaps, truth):.3f}, with {covered:.0%} of true gaps in their 90% intervals")
    return rows[:, 0], times, timing
