"""Users' arrays as the published networks read them."""

import hashlib
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from strode.data import Floats
from strode.errors import StrodeError
from strode.io.limits import MOST_CHANNELS
from strode.support.tensors import untensored

Array = NDArray[Any]
Data = ArrayLike | Tensor
LONGEST_SIDE = 256
MOST_COLOURS = 4
LAYOUTS = "(sequence, time), (sequence, time, channel), (sequence, time, y, x) or (sequence, time, y, x, colour)"


def finite_array(data: Data, name: str) -> Array:
    try:
        array = np.asarray(untensored(data))
    except ValueError as error:
        raise StrodeError(f"{name} differ in length; cut them into pieces of one length") from error
    if array.dtype.kind not in "biuf":
        raise StrodeError(f"{name} must be an array of real numbers, not of {array.dtype}")
    if np.ma.is_masked(data) or (array.dtype.kind == "f" and not np.isfinite(array).all()):
        raise StrodeError(f"{name} hold missing or infinite values, which the published models cannot read")
    return array


def checked_sequences(data: Data, name: str, shortest: int) -> Array:
    array = finite_array(data, name)
    if not 2 <= array.ndim <= 5 or array.size == 0:
        raise StrodeError(f"{name} of shape {array.shape} are not {LAYOUTS}")
    if array.shape[1] < shortest:
        raise StrodeError(f"{name} need at least {shortest} observations each; their shape is {array.shape}")
    if array.ndim == 3 and array.shape[2] > MOST_CHANNELS:
        raise StrodeError(f"{name} have {array.shape[2]:,} channels, and the limit is {MOST_CHANNELS}")
    if array.ndim > 3 and (max(array.shape[2:4]) > LONGEST_SIDE or array.shape[4:] > (MOST_COLOURS,)):
        raise StrodeError(
            f"images of shape {array.shape[2:]} are past the limit of {LONGEST_SIDE} by {LONGEST_SIDE} "
            f"with {MOST_COLOURS} colours, which come last"
        )
    return array


def checked_times(times: Data, sequences: Array, name: str) -> Floats:
    array = finite_array(times, name).astype(float)
    if array.shape != sequences.shape[:2]:
        raise StrodeError(f"{name} must be one for each observation, of shape {sequences.shape[:2]}; got {array.shape}")
    # Single steps may fall, as they do in the exponential digits.
    if (array[:, -1] < array[:, 0]).any():
        raise StrodeError(f"{name} run backwards: a sequence ends before it starts")
    return array


def fingerprint(*arrays: Array | None) -> str:
    digest = hashlib.sha256()
    for array in arrays:
        if array is not None:
            digest.update(repr(array.shape).encode())
            digest.update(np.ascontiguousarray(array).data)
    return digest.hexdigest()


@dataclass(frozen=True)
class Scaling:
    """`shape` is that of one observation, as the user gives it."""

    shape: tuple[int, ...]
    centre: Floats
    spread: Floats

    @classmethod
    def of(cls, sequences: Array, standardise: bool) -> "Scaling":
        """Images must fit the decoder's tanh: bytes are divided by 255, and other pixels by the largest if over 1."""
        shape = sequences.shape[2:]
        if len(shape) > 1:
            largest = max(1.0, float(sequences.max()), -float(sequences.min()))
            return cls(shape, np.zeros(1), np.array([255.0 if sequences.dtype == np.uint8 else largest]))
        if not standardise:
            return cls(shape, np.zeros(1), np.ones(1))
        rows = sequences.reshape(-1, *(shape or (1,))).astype(float)
        size = np.abs(rows).max(0).clip(min=1e-300)
        spread = (rows / size).std(0) * size
        return cls(shape, (rows / size).mean(0) * size, np.where(spread > 0, spread, 1.0))

    @property
    def network_shape(self) -> tuple[int, ...]:
        if len(self.shape) < 2:
            return self.shape or (1,)
        return (*(self.shape[2:] or (1,)), *self.shape[:2])

    def apply(self, sequences: Array, device: str) -> Tensor:
        scaled = torch.from_numpy(((sequences - self.centre) / self.spread).astype(np.float32))
        if len(self.shape) == 3:
            scaled = scaled.movedim(-1, 2)
        return scaled.reshape(*sequences.shape[:2], *self.network_shape).to(device)

    def undo(self, outputs: Tensor) -> Array:
        """Images stay in single precision, for their size."""
        outputs = outputs.movedim(2, -1).cpu()
        values = outputs.numpy().reshape(*outputs.shape[:2], *self.shape) * self.spread + self.centre
        return values.astype(np.float32) if len(self.shape) > 1 else values


class Examples(NamedTuple):
    sequences: Array
    times: Floats | None

    def take(self, chosen: Array | slice) -> "Examples":
        return Examples(self.sequences[chosen], None if self.times is None else self.times[chosen])

    def shaped(self, shape: tuple[int, ...]) -> "Examples":
        """The same, once it is sure that one observation has this shape."""
        if self.sequences.shape[2:] != shape:
            wanted = ", ".join(["sequence", "time", *map(str, shape)])
            raise StrodeError(f"the model reads sequences of shape ({wanted}); got {self.sequences.shape}")
        return self

    def tensors(self, scaling: Scaling, device: str) -> tuple[Tensor, Tensor | None]:
        # From each sequence's start, since single precision cannot hold a Unix time.
        times = None if self.times is None else torch.from_numpy(self.times - self.times[:, :1]).float().to(device)
        return scaling.apply(self.sequences, device), times
