import math

import pytest
import torch
from torchdiffeq import odeint

from strode.ode.runge_kutta import euler, midpoint, rk4, solve, solve_each, solve_to_end

START = torch.tensor([[0.1], [0.5], [0.8]], dtype=torch.float64)
SPAN = torch.tensor([1.5, -0.7, 2.0], dtype=torch.float64)


def logistic(state):
    return state * (1 - state)


def exact(start, time):
    return 1 / (1 + (1 / start - 1) * torch.exp(-time))


@pytest.mark.parametrize(("method", "order"), [(euler, 1), (midpoint, 2), (rk4, 4)])
def test_error_falls_at_the_declared_order(method, order):
    errors = [
        (solve_to_end(logistic, START, SPAN, n, method) - exact(START, SPAN[:, None])).abs().max() for n in (16, 32)
    ]
    assert math.log2(errors[0] / errors[1]) == pytest.approx(order, abs=0.15)
    assert torch.equal(
        solve_to_end(logistic, START, SPAN, 5, method), solve(logistic, START, SPAN, 5, method).states[..., -1]
    )


def test_each_sample_takes_the_steps_of_its_own_span():
    span = torch.tensor([0.0, -1.3, 0.4, 2.9, 0.5, 0.6], dtype=torch.float64, requires_grad=True)
    start = torch.linspace(0.1, 0.9, 6, dtype=torch.float64)[:, None]
    together = solve_each(logistic, start, span, 0.5)
    alone = torch.cat([solve_to_end(logistic, start[[i]], span[[i]], n) for i, n in enumerate([1, 3, 1, 6, 1, 2])])
    torch.testing.assert_close(together, alone, atol=1e-14, rtol=0)
    torch.testing.assert_close(*(torch.autograd.grad(end.sum(), span)[0] for end in (together, alone)))


def test_dense_output_is_fourth_order():
    fractions = torch.linspace(0, 1, 501, dtype=torch.float64)
    truth = exact(START, SPAN[:, None] * fractions)
    errors = [(solve(logistic, START, SPAN, n).at(fractions)[:, 0] - truth).abs().max() for n in (8, 16)]
    assert math.log2(errors[0] / errors[1]) == pytest.approx(4, abs=0.2)


def test_gradient_in_the_span_is_the_field_at_the_end():
    span = SPAN.clone().requires_grad_()
    (gradient,) = torch.autograd.grad(solve(logistic, START, span, 64).states[..., -1].sum(), span)
    torch.testing.assert_close(gradient, logistic(exact(START[:, 0], SPAN)))


def test_gradient_in_the_reading_time_is_the_field_there():
    fractions = torch.tensor([[0.13], [0.5], [0.99]], dtype=torch.float64, requires_grad=True)
    solution = solve(logistic, START, SPAN, 128)
    (gradient,) = torch.autograd.grad(solution.at(fractions).sum(), fractions)
    expected = SPAN[:, None] * logistic(exact(START, SPAN[:, None] * fractions))
    torch.testing.assert_close(gradient, expected)
    torch.testing.assert_close(solution.derivative_at(fractions)[:, 0], expected)


def test_zero_span_stays_put_and_keeps_its_gradient():
    span = torch.zeros(3, dtype=torch.float64, requires_grad=True)
    end = solve(logistic, START.float(), span, 3).states[..., -1]
    assert torch.equal(end, START.float())
    torch.testing.assert_close(torch.autograd.grad(end.sum(), span)[0], logistic(START[:, 0]), atol=1e-6, rtol=0)


def test_network_field_agrees_with_torchdiffeq_in_value_and_gradient():
    torch.manual_seed(0)
    field = torch.nn.Sequential(torch.nn.Linear(2, 8), torch.nn.Tanh(), torch.nn.Linear(8, 2)).double()
    start = torch.randn(3, 2, dtype=torch.float64)
    ours = solve(field, start, SPAN, 50).states[..., -1]
    theirs = torch.stack(
        [
            odeint(lambda _, state: field(state), row, torch.stack([0 * span, span]), rtol=1e-10, atol=1e-12)[-1]
            for row, span in zip(start, SPAN, strict=True)
        ]
    )
    torch.testing.assert_close(ours, theirs)
    gradients = [torch.autograd.grad(end.square().sum(), field[0].weight)[0] for end in (ours, theirs)]
    torch.testing.assert_close(*gradients, atol=1e-5, rtol=1e-5)
