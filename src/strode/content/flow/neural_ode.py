"""The neural ODE: from the rows on one side, a curve along which the next rows should lie."""

import math
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import hardtanh

from strode.content.flow.context import Views, feature_count
from strode.data import Grid
from strode.ode.runge_kutta import Field, solve

MODES = 2
SPARE_STATES = 2
ENCODER_WIDTH = 96
FIELD_WIDTH = 64
DEGREES_OF_FREEDOM = 5.0
LARGEST_SLOPE = 30.0
SOLVER_STEPS = 6


class Start(NamedTuple):
    """The encoder's reading of each view. Its modes let one channel be either rising or falling."""

    state: Tensor
    log_weights: Tensor
    noise: Tensor
    drift: Tensor


class NeuralODE(nn.Module):
    """One field, solved forwards or backwards. The state is the components, their velocities and spares."""

    step_size: Tensor

    def __init__(self, components: int) -> None:
        super().__init__()
        self.components, self.states = components, 2 * components + SPARE_STATES
        self.register_buffer("step_size", torch.ones(components))
        self.read = nn.Linear(feature_count(components), ENCODER_WIDTH)
        self.direction = nn.Parameter(torch.zeros(ENCODER_WIDTH))
        self.think = nn.Sequential(nn.SiLU(), nn.Linear(ENCODER_WIDTH, ENCODER_WIDTH), nn.SiLU())
        self.emit = nn.Linear(ENCODER_WIDTH, MODES * (self.states + 1 + 2 * components))
        self.linear = nn.Parameter(torch.zeros(self.states, self.states))
        self.gate = nn.Linear(self.states, FIELD_WIDTH)
        self.value = nn.Linear(self.states, FIELD_WIDTH)
        self.mix = nn.Linear(FIELD_WIDTH, self.states)
        with torch.no_grad():
            self.emit.weight *= 0.3
            self.mix.weight *= 0.1
            self.mix.bias.zero_()

    def encode(self, views: Views) -> Start:
        direction, count = views.direction[:, None], self.components
        hidden = self.think(self.read(views.features) + direction * self.direction)
        outputs = self.emit(hidden).unflatten(-1, (MODES, -1))
        shift, velocity, spare, weight, noise, drift = outputs.split([count, count, SPARE_STATES, 1, count, count], -1)
        position = views.origin[:, None] + 0.1 * self.step_size * shift
        velocity = direction[:, None] * velocity + views.velocity[:, None]
        noise, drift = (self.step_size**2 * (2 * part - 3).clamp(-11, 8).exp() for part in (noise, drift))
        return Start(torch.cat([position, velocity, spare], -1), weight.squeeze(-1).log_softmax(-1), noise, drift)

    def field(self) -> Field:
        """dz/dt, which starts out as straight motion at the encoded velocity."""
        count = self.components
        scale = torch.cat([self.step_size, self.step_size.mean().expand(self.states - count)])
        straight = torch.zeros_like(self.linear)
        straight[count : 2 * count, :count].fill_diagonal_(1)
        mix, value, gate = self.mix.weight * scale[:, None], self.value, self.gate
        # The gate is tanh(x) = 2 sigmoid(2 x) - 1, folded into the weights since a CPU's sigmoid is the quicker.
        linear = ((self.linear + straight) * scale).T - mix @ value.weight
        bias = self.mix.bias * scale - mix @ value.bias
        gating, mixing, biases = 2 * gate.weight, 2 * mix, [b[:, None] for b in (2 * gate.bias, value.bias, bias)]

        def slope(state: Tensor) -> Tensor:
            columns = state.T
            gated = torch.addmm(biases[0], gating, columns).sigmoid_() * torch.addmm(biases[1], value.weight, columns)
            # Bounded, so that one wild start cannot overflow and spoil a batch.
            change = torch.addmm(biases[2], linear, columns).addmm_(mixing, gated)
            return hardtanh(change, -LARGEST_SLOPE, LARGEST_SLOPE).T

        return slope

    def forward(self, views: Views, grid: Grid) -> tuple[Tensor, Tensor]:
        """Log-likelihoods (view, mode, row ahead, bin of elapsed time), and the modes' log weights."""
        start = self.encode(views)
        span = (views.direction * grid.reach).repeat_interleave(MODES)
        # The batch goes last in memory, which suits a narrow state.
        states = start.state.flatten(0, 1).T.contiguous().T
        solution = solve(self.field(), states, span, SOLVER_STEPS).leading(self.components)
        times = torch.tensor(grid.points[:-1], dtype=torch.float32, device=span.device)
        shape = (-1, MODES, 1, self.components, len(times))
        variance = torch.addcmul(start.noise[..., None], start.drift[..., None], times**2 + times**4 / 8).view(shape)
        if views.target_variance.any():
            variance = variance + views.target_variance[:, None, :, :, None]
        log_variance = variance.log()
        precision = (-0.5 * log_variance).exp()
        misses = (solution.at(times / grid.reach).view(shape) - views.targets[:, None, :, :, None]) * precision
        distance, log_volume = (misses * misses).sum(-2), log_variance.sum(-2)
        if grid.bin_width:
            # Two rows' times are each known only to a cell: a rank-one spread along the curve covers that.
            along = solution.derivative_at(times / grid.reach).view(shape) * (grid.step / grid.reach / math.sqrt(6))
            along = along * precision
            stretch = 1 + (along * along).sum(-2)
            shared = (misses * (along * stretch.rsqrt().unsqueeze(-2))).sum(-2)
            distance, log_volume = torch.addcmul(distance, shared, shared, value=-1).relu_(), log_volume + stretch.log()
        near = self._student(distance) - log_volume / 2
        # Past the grid's reach a row is like any other row of the recording.
        far = self._student(views.targets.square().sum(-1))[:, None, :, None].expand(-1, MODES, -1, 1)
        return torch.cat([near, far], -1) * views.target_seen[:, None, :, None], start.log_weights

    def _student(self, distance: Tensor) -> Tensor:
        return -(DEGREES_OF_FREEDOM + self.components) / 2 * (distance / DEGREES_OF_FREEDOM).log1p()
