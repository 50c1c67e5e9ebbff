"""The published equations, against quadrature, closed forms and step-by-step references."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given, strategies
from scipy.integrate import quad
from torch.distributions import Exponential, Gamma, kl_divergence
from torch.nn.functional import conv_transpose2d, softplus
from torchdiffeq import odeint

from strode import StrodeError
from strode.paper import kl_bound
from strode.paper.clocks import Clock, Reading
from strode.paper.coders import decoder
from strode.paper.divergence import coded_kl
from strode.paper.network import Network
from strode.paper.settings import FOR_IMAGES, FOR_VECTORS, VARIANTS
from strode.paper.sru import SimpleRecurrentUnit


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


def exponential(rate):
    return Exponential(torch.tensor(rate, dtype=torch.float64))


def partial_kl(q, p, epsilon):
    """G(-epsilon) between two exponentials, in closed form."""
    end = -math.log(epsilon)
    left = math.exp(-q * end)
    return math.log(q / p) * (1 - left) + (p - q) * ((1 - left) / q - end * left)


@given(strategies.floats(1, 5), strategies.floats(0.2, 5))
def test_the_expression_matches_its_closed_form(q, p):
    near, nearer = partial_kl(q, p, 0.2), partial_kl(q, p, 0.1)
    bound = kl_bound(exponential(q).log_prob, exponential(p).log_prob, refinement=200)
    assert bound.item() == pytest.approx(nearer + abs(near - nearer), abs=1e-5)


def test_the_bound_holds_where_g_keeps_its_sign_and_shrinks():
    q, p = exponential(3.0), exponential(6.0)
    assert 0 < kl_bound(q.log_prob, p.log_prob, refinement=200) - kl_divergence(q, p) < 0.05


def test_the_bound_fails_on_the_counter_example_and_closes_in_the_limit():
    q, p = exponential(1.0), exponential(2.0)
    assert kl_divergence(q, p).item() == pytest.approx(0.307, abs=5e-4)
    assert kl_bound(q.log_prob, p.log_prob, refinement=200).item() == pytest.approx(0.168, abs=5e-4)
    assert kl_bound(q.log_prob, p.log_prob, epsilon=1e-5).item() == pytest.approx(1 - math.log(2), abs=1e-4)


def test_the_expression_matches_quadrature_for_a_batch_of_gammas():
    shapes = torch.tensor([[2.0], [5.0]], dtype=torch.float64)
    bounds = kl_bound(Gamma(shapes, 3.0).log_prob, exponential(1.0).log_prob, refinement=500)
    for shape, bound in zip(shapes[:, 0], bounds, strict=True):

        def integrand(time, shape=shape):
            log_q = Gamma(shape, 3.0).log_prob(torch.tensor(time, dtype=torch.float64)).item()
            return math.exp(log_q) * (log_q + time)

        near, last = quad(integrand, 0, math.log(5))[0], quad(integrand, math.log(5), math.log(10))[0]
        assert bound.item() == pytest.approx(near + last + abs(last), abs=1e-5)


@pytest.mark.parametrize("epsilon", [0, 0.3, 1, -0.1, 1e-12, math.nan])
def test_a_step_that_does_not_divide_the_range_is_refused(epsilon):
    with pytest.raises(StrodeError, match="epsilon"):
        kl_bound(torch.neg, torch.neg, epsilon=epsilon)


def test_the_coded_form_is_nine_steps_with_frozen_networks_and_no_absolute_value():
    slope, hazard, rate, floor = -0.7, 1.3, 0.4, 0.01
    path = [0.0]
    for m in np.arange(-9, 0) / 10:
        time, prior = -math.log(-m), (rate + floor) * math.exp(-hazard)
        path.append(path[-1] + 0.1 * (-slope / time) * math.log((floor - slope) / time / prior) / -m)
    readings = (Reading(*torch.tensor(pair)) for pair in ([0.0, slope], [hazard, rate]))
    assert coded_kl(*readings, floor).item() == pytest.approx(path[-1] + (path[-2] - path[-1]), rel=1e-5)


@pytest.mark.parametrize("rising", [False, True])
def test_the_chain_matches_the_plain_networks_differentiated_by_autograd(rising):
    clock, states = Clock(3, 5, rising).double(), torch.randn(4, 6, 3, dtype=torch.float64)
    time, values, slopes = torch.zeros(4, dtype=torch.float64, requires_grad=True), [], []
    for state in states.unbind(1):
        following = time.detach() + softplus(clock.of_time(time[:, None]) + clock.of_state(state))
        slopes.append(torch.autograd.grad(following.sum(), time, create_graph=True)[0])
        values.append(time := following)
    ours, plain = clock.chained(states), Reading(torch.stack(values, 1), torch.stack(slopes, 1))
    torch.testing.assert_close(tuple(ours), tuple(plain))
    gradients = [torch.autograd.grad((r.value * r.slope).sum(), list(clock.parameters())) for r in (ours, plain)]
    torch.testing.assert_close(*gradients)


def test_the_recurrent_unit_follows_its_equations():
    layer, inputs = SimpleRecurrentUnit(3), torch.randn(2, 5, 3)
    layer.bias.data.normal_()
    cell, outputs = torch.zeros(2, 3), []
    for x in inputs.unbind(1):
        candidate, *gates = (x @ layer.weight).chunk(3, -1)
        forget, reset = (torch.stack(gates, 1) + layer.from_cell * cell[:, None] + layer.bias).sigmoid().unbind(1)
        cell = forget * cell + (1 - forget) * candidate
        outputs.append(reset * cell + (1 - reset) * x)
    torch.testing.assert_close(layer(inputs, layer.cells(inputs)), torch.stack(outputs, 1))


@pytest.mark.parametrize("name", VARIANTS)
def test_one_batched_solve_equals_torchdiffeq_interval_by_interval(name, monkeypatch):
    network = Network(VARIANTS[name], (2,), replace(FOR_VECTORS, kl_weight=0.1)).double()
    batch = torch.randn(2, 4, 2, dtype=torch.float64)

    def one_by_one(states, gaps):
        grid = torch.linspace(0, 1, 11, dtype=torch.float64)
        ends = [
            odeint(lambda _, state: network.field(state), start, gap * grid, method="euler")[-1]
            for start, gap in zip(states.flatten(0, 1), gaps.flatten(), strict=True)
        ]
        return torch.stack(ends).view(states.shape)

    losses = [network.loss(batch)]
    monkeypatch.setattr(network, "advance", one_by_one)
    losses.append(network.loss(batch))
    torch.testing.assert_close(*losses)
    torch.testing.assert_close(*(torch.autograd.grad(loss, list(network.parameters())) for loss in losses))


def test_the_decoders_last_layer_is_a_transposed_convolution():
    layer, maps = decoder((3, 16, 32), width=2).layers[-2], torch.randn(5, 2, 4, 8)
    torch.testing.assert_close(layer(maps), conv_transpose2d(maps, layer.weight, stride=4))


def test_the_image_network_has_the_published_layers():
    with torch.device("meta"):
        network = Network(VARIANTS["strode-rnn"], (1, 64, 64), FOR_IMAGES)
    convolutions = [layer for layer in network.encoder.modules() if isinstance(layer, torch.nn.Conv2d)]
    described = [(c.out_channels, c.kernel_size[0], c.stride[0], c.padding[0]) for c in convolutions]
    assert described == [(128, 5, 4, 2), (256, 5, 2, 2), (512, 5, 2, 2), (512, 4, 1, 0)]
    assert network.decoder(torch.zeros(2, 6, 512, device="meta")).shape == (2, 6, 1, 64, 64)
