"""An ODE that generates the next few frames from the recogniser's latest features and states."""

import torch
from torch import Tensor, nn
from torch.nn import functional

from strode.ode.runge_kutta import midpoint
from strode.speech.pretrained.encoder import Future, Window

GENERATED = 4
"""The frames that are generated."""
READ = 4
"""The latest frames, from which the ODE starts."""
DEPTHS = (1 / 4, 5 / 8, 7 / 8)
"""Of the layers whose states are read, as shares of the transformer."""
STATE = 192
RANK = 48
"""Wide vectors are read and written through so many dimensions, to keep the adapter small."""
FRAME_STEP = 0.5
"""One frame, in the ODE's time."""
CONSTANT_GAIN = 15
"""The constant part starts from nothing and the rest is pretrained, so it must learn this much faster."""
OFFSET_GAIN = 0.5


class Constant(nn.Module):
    """The part of the future that is the same after every chunk. `width` and `layers` are the transformer's."""

    centre: Tensor
    spread: Tensor

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))
        self.register_buffer("spread", torch.ones(()))
        self.features = nn.Parameter(torch.zeros(1, GENERATED, width))
        self.offsets = nn.Parameter(torch.zeros(1, layers, GENERATED, width))

    def forward(self, window: Window) -> Future:
        streams = len(window.features)
        features = self.centre + self.spread * CONSTANT_GAIN * self.features
        return Future(features.expand(streams, -1, -1), CONSTANT_GAIN * self.offsets.expand(streams, -1, -1, -1))

    def standardised(self, features: Tensor) -> Tensor:
        return (features.float() - self.centre) / self.spread


class Flow(nn.Module):
    """From a state (stream, STATE) to the ODE's solution at each frame to come, (stream, GENERATED, STATE)."""

    def __init__(self) -> None:
        super().__init__()
        hidden = 2 * STATE
        self.field = nn.Sequential(nn.LayerNorm(STATE), nn.Linear(STATE, hidden), nn.SiLU(), nn.Linear(hidden, STATE))

    def forward(self, state: Tensor) -> Tensor:
        step = state.new_tensor(FRAME_STEP)
        path = []
        for _ in range(GENERATED):
            state = midpoint(self.field, state, self.field(state), step)
            path.append(state)
        return torch.stack(path, 1)


class Generator(Constant):
    """The process regenerates: the ODE starts afresh after every chunk."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__(width, layers)
        self._read_layers = [int(depth * layers) for depth in DEPTHS]
        self.from_features = nn.Sequential(nn.Linear(width, 2 * RANK), nn.Flatten(), nn.Linear(2 * RANK * READ, STATE))
        self.from_layers = nn.ModuleList(nn.Linear(width, RANK) for _ in DEPTHS)
        self.from_states = _silent(len(DEPTHS) * RANK * READ, STATE)
        self.flow: nn.Module = Flow()
        self.to_features = _silent(STATE, width)
        self.to_offsets = nn.Sequential(nn.Linear(STATE, RANK), _silent(RANK, layers * width))

    def forward(self, window: Window) -> Future:
        constant = super().forward(window)
        states = [window.states[layer][:, -READ:].float() for layer in self._read_layers]
        normed = [functional.layer_norm(state, state.shape[-1:]) for state in states]
        read = torch.cat([project(state) for project, state in zip(self.from_layers, normed, strict=True)], -1)
        start = self.from_features(self.standardised(window.features[:, -READ:])) + self.from_states(read.flatten(1))
        path = self.flow(start)
        offsets = self.to_offsets(path).unflatten(-1, (-1, len(self.centre))).transpose(1, 2)
        return Future(
            constant.features + self.spread * self.to_features(path), constant.offsets + OFFSET_GAIN * offsets
        )

    def continuation(self, features: Tensor) -> Tensor:
        """The standardised frames (stream, GENERATED, width) that follow `features` (stream, READ, width)."""
        frames: Tensor = self.to_features(self.flow(self.from_features(self.standardised(features))))
        return frames


def _silent(inputs: int, outputs: int) -> nn.Linear:
    """A linear map that starts at zero."""
    layer = nn.Linear(inputs, outputs, bias=False)
    nn.init.zeros_(layer.weight)
    return layer
