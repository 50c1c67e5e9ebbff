"""The ODE solve, forward and backward with a gap for each sample, beside its peers and its matrix products alone.

    python benchmarks/solver.py [--rounds N]

It needs `pip install torchode`. The field is a tanh network, and gaps are exponential. For each error allowed in the
end states, every library gets the quickest of its settings that keeps within it. All are timed in turn, in one process.
"""

import argparse
import time
from collections.abc import Callable
from functools import partial

import numpy as np
import torch
import torchdiffeq
import torchode
from torch import Tensor, nn

from strode.ode.runge_kutta import midpoint, rk4, solve_each

SIZES = ((512, 8, 64), (512, 64, 256))
"""Batch, state and hidden width."""
ERRORS = (1e-3, 1e-5)
STEPS = (1, 2, 3, 4, 5, 6, 8, 10, 12, 14, 16, 20, 24, 32, 48, 64)
LONGEST_STEPS = 2 ** -np.arange(-1, 4.1, 0.25)
TOLERANCES = 10 ** -np.arange(0, 7.1, 0.25)

Solver = Callable[[nn.Module, Tensor, Tensor], Tensor]


def with_torchdiffeq(field: nn.Module, start: Tensor, gaps: Tensor, **settings: object) -> Tensor:
    """It has one time grid for a batch, so each sample's gap scales the field over a span of 1."""
    span = torch.tensor([0.0, 1.0]).to(start)
    return torchdiffeq.odeint(lambda _, state: gaps[:, None] * field(state), start, span, **settings)[-1]


def with_torchode(field: nn.Module, start: Tensor, gaps: Tensor, method: type, tolerance: float) -> Tensor:
    term = torchode.ODETerm(lambda _, state: field(state))
    control = torchode.IntegralController(tolerance, tolerance, term=term)
    solver = torchode.AutoDiffAdjoint(method(term), control, backprop_through_step_size_control=False)
    return solver.solve(torchode.InitialValueProblem(start, torch.zeros_like(gaps), gaps)).ys[:, -1]


FAMILIES: dict[str, list[list[Solver]]] = {
    "Strode": [
        [partial(solve_each, longest_step=h, method=method) for h in LONGEST_STEPS] for method in (midpoint, rk4)
    ],
    "torchdiffeq": [
        *(
            [partial(with_torchdiffeq, method=m, options={"step_size": 1 / n}) for n in STEPS]
            for m in ("midpoint", "rk4")
        ),
        *([partial(with_torchdiffeq, method=m, rtol=t, atol=t) for t in TOLERANCES] for m in ("dopri5", "bosh3")),
    ],
    "torchode": [
        [partial(with_torchode, method=m, tolerance=t) for t in TOLERANCES] for m in (torchode.Tsit5, torchode.Dopri5)
    ],
}
"""For each library, each method's settings from loose to tight."""


def both_ways(solver: Solver, field: nn.Module, start: Tensor, gaps: Tensor) -> None:
    torch.autograd.grad(solver(field, start, gaps).square().sum(), [start, *field.parameters()])


def products(field: nn.Module, batches: list[int]) -> Callable[[], None]:
    """For each call and layer: the output, and the gradients of the input and of the weights."""
    weights = [weight.detach() for weight in field.parameters() if weight.ndim == 2]
    room = [(w, torch.randn(max(batches), w.shape[1]), torch.randn(max(batches), len(w))) for w in weights]
    layers = [(weight, inputs[:batch], gradient[:batch]) for batch in batches for weight, inputs, gradient in room]

    def run() -> None:
        for weight, inputs, gradient in layers:
            inputs @ weight.T, gradient @ weight, gradient.T @ inputs

    return run


def medians(runs: list[Callable[[], None]], rounds: int) -> np.ndarray:
    seconds = np.zeros((rounds, len(runs)))
    for turn, which in np.ndindex(seconds.shape):
        start = time.perf_counter()
        runs[which]()
        seconds[turn, which] = time.perf_counter() - start
    return np.median(seconds, 0)


def compare(batch: int, size: int, width: int, allowed: float, rounds: int) -> str:
    torch.manual_seed(0)
    layers = nn.Linear(size, width), nn.Linear(width, width), nn.Linear(width, size)
    for layer in layers:
        nn.init.normal_(layer.weight, std=layer.in_features**-0.5)
    field, calls = nn.Sequential(layers[0], nn.Tanh(), layers[1], nn.Tanh(), layers[2]), []
    start, gaps = torch.randn(batch, size, requires_grad=True), torch.empty(batch).exponential_()
    with torch.no_grad():
        truth = with_torchdiffeq(field.double(), start.double(), gaps.double(), rtol=1e-9, atol=1e-9).float()
    field.float()

    @torch.no_grad()
    def error(solver: Solver) -> float:
        return ((solver(field, start, gaps) - truth).norm() / truth.norm()).item()

    chosen = {}
    for name, methods in FAMILIES.items():
        loosest = [next((solver for solver in settings if error(solver) <= allowed), None) for settings in methods]
        able = list(filter(None, loosest))
        chosen[name] = able[medians([partial(both_ways, solver, field, start, gaps) for solver in able], 3).argmin()]
    with field.register_forward_hook(lambda _, __, slopes: calls.append(len(slopes))):
        error(chosen["Strode"])
    runs = [partial(both_ways, solver, field, start, gaps) for solver in chosen.values()]
    ours, *peers, floor = medians([*runs, products(field, calls)], rounds)
    ratios = [f"{name} {took / ours:.2f} times that" for name, took in zip(list(chosen)[1:], peers, strict=True)]
    errors = ", ".join(f"{error(solver):.1e}" for solver in chosen.values())
    return f"Strode {1000 * ours:.1f} ms, {ours / floor:.2f} times its products; {'; '.join(ratios)}; errors {errors}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=15)
    rounds = parser.parse_args().rounds
    for sizes in SIZES:
        for allowed in ERRORS:
            print(f"{sizes}, error {allowed:g}: {compare(*sizes, allowed, rounds)}", flush=True)


if __name__ == "__main__":
    main()
