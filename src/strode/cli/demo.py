"""strode demo"""

from pathlib import Path
from typing import Annotated

import typer

from strode.cli.console import Device, Effort, Seed, plain_messages, progress_bar
from strode.io.atomic import check_outputs

ROWS = 3000
RATE = 25.0
NOISE = 0.02


def demo(
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The picture to write: .png, .svg or .pdf.")
    ] = Path("strode-demo.png"),
    seed: Seed = 0,
    effort: Effort = 1.0,
    device: Device = "cpu",
) -> None:
    """Simulate a recording, hide its times, recover them and score the result."""
    with plain_messages():
        check_outputs([output])
        import numpy as np

        from strode.priors.poisson import Poisson
        from strode.report.comparison import comparison_figure
        from strode.report.metrics import coverage, skill
        from strode.report.style import check_picture, save_picture
        from strode.retimer import Retimer
        from strode.simulate.orbits import lorenz, observe

        check_picture(output)
        typer.echo(f"A Lorenz system, seen {ROWS:,} times at random with {NOISE:.0%} noise. The times are hidden.")
        with progress_bar() as progress:
            retimer = Retimer(seed=seed, device=device, effort=effort, progress=progress)
            rng = np.random.default_rng(seed)
            times = Poisson(mean=1 / RATE).sample(ROWS, rng).cumsum()
            rows = observe(lorenz, np.ones(3), times, NOISE, rng)
            timing = retimer.fit(rows).infer(rows, rate=RATE)
        save_picture(comparison_figure(rows[:, 0], times, timing), output)

        truth, gaps = np.diff(times), timing.gap_est[1:]
        covered = coverage(gaps, timing.gap_low[1:], timing.gap_high[1:], truth)
        typer.echo(f"\n{timing.summary()}\n\nSkill against the true gaps (1 is perfect):")
        typer.echo(f"  even spacing  {abs(skill(np.ones_like(truth), truth)):.3f}")
        typer.echo(f"  strode        {skill(gaps, truth):.3f}, with {covered:.0%} of true gaps in their 90% intervals")
        typer.echo(f"Wrote {output}.")
