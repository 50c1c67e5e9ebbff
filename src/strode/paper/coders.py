"""From an observation to a state and back. A shape is (channels,) or (colours, height, width)."""

import math

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, pad, pixel_shuffle

SHRINKAGE = 16
"""The three strided convolutions divide an image's sides by this."""
LEAK = 0.2


def state_size(shape: tuple[int, ...], width: int) -> int:
    return width if len(shape) == 1 else 4 * width


def encoder(shape: tuple[int, ...], width: int) -> nn.Module:
    return _perceptron(shape[0], width, width) if len(shape) == 1 else _ImageEncoder(shape, width)


def decoder(shape: tuple[int, ...], width: int) -> nn.Module:
    return _perceptron(width, width, shape[0]) if len(shape) == 1 else _ImageDecoder(shape, width)


def _perceptron(inputs: int, width: int, outputs: int) -> nn.Module:
    return nn.Sequential(nn.Linear(inputs, width), nn.ReLU(), nn.Linear(width, outputs))


def _smallest_map(shape: tuple[int, ...]) -> tuple[int, int]:
    return math.ceil(shape[1] / SHRINKAGE), math.ceil(shape[2] / SHRINKAGE)


def _put_channels_last(module: nn.Module) -> None:
    """The convolutions then take about a third less time on a CPU."""
    for weight in module.parameters():
        if weight.ndim == 4:
            weight.data = weight.data.to(memory_format=torch.channels_last)


class _Tiles(nn.ConvTranspose2d):
    """A transposed convolution whose stride is its kernel. Its tiles do not overlap, so one product makes them."""

    def forward(self, input: Tensor, output_size: list[int] | None = None) -> Tensor:
        return pixel_shuffle(conv2d(input, self.weight.flatten(1).T[..., None, None]), self.stride[0])


class _ImageEncoder(nn.Module):
    """As published for 64 by 64. Other sizes are padded, and change only the last kernel."""

    def __init__(self, shape: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.padding = (0, -shape[2] % SHRINKAGE, 0, -shape[1] % SHRINKAGE)
        self.layers = nn.Sequential(nn.Conv2d(shape[0], width, 5, 4, 2, bias=False), nn.LeakyReLU(LEAK, inplace=True))
        for inputs in (width, 2 * width):
            convolution = nn.Conv2d(inputs, 2 * inputs, 5, 2, 2, bias=False)
            self.layers.extend([convolution, nn.BatchNorm2d(2 * inputs), nn.LeakyReLU(LEAK, inplace=True)])
        self.layers.extend([nn.Conv2d(4 * width, 4 * width, _smallest_map(shape), bias=False), nn.Flatten()])
        _put_channels_last(self)

    def forward(self, images: Tensor) -> Tensor:
        states: Tensor = self.layers(pad(images.flatten(0, 1), self.padding))
        return states.view(*images.shape[:2], -1)


class _ImageDecoder(nn.Module):
    def __init__(self, shape: tuple[int, ...], width: int) -> None:
        super().__init__()
        self.shape = shape
        self.layers = nn.Sequential()
        for convolution in (
            nn.ConvTranspose2d(4 * width, 4 * width, _smallest_map(shape), bias=False),
            nn.ConvTranspose2d(4 * width, 2 * width, 4, 2, 1, bias=False),
            nn.ConvTranspose2d(2 * width, width, 4, 2, 1, bias=False),
        ):
            self.layers.extend([convolution, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(inplace=True)])
        self.layers.extend([_Tiles(width, shape[0], 4, 4, bias=False), nn.Tanh()])
        _put_channels_last(self)

    def forward(self, states: Tensor) -> Tensor:
        images: Tensor = self.layers(states.flatten(0, 1)[..., None, None])
        return images[..., : self.shape[1], : self.shape[2]].reshape(*states.shape[:2], *self.shape)
