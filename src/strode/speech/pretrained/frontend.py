"""The recogniser's convolutions, normalised by the audio so far in place of the whole utterance."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from strode.speech.audio import Samples
from strode.speech.pretrained.encoder import CHUNK
from strode.speech.pretrained.loading import Frozen

MEMORY_CHUNKS = 64
"""The moments weigh this many chunks alike, which is about as long as an utterance in training, and then forget."""
INPUT_EPSILON = 1e-7
"""What transformers adds to the variance of the samples."""


class Moments:
    """The running mean and variance of each channel."""

    def __init__(self) -> None:
        self._count = 0
        self.mean = self.variance = torch.zeros(())

    def add(self, values: Tensor) -> None:
        """`values` is (time, channel)."""
        self._count = min(self._count + 1, MEMORY_CHUNKS)
        share = 1 / self._count
        mean = values.mean(0)
        shift = mean - self.mean
        spread = (values - mean).square().mean(0) + (1 - share) * shift.square()
        self.mean = self.mean + share * shift
        self.variance = self.variance + share * (spread - self.variance)


def frame_geometry(config: Any) -> tuple[int, int]:
    """The samples from one frame to the next, and the samples that one frame reads."""
    spans = ((kernel - 1) * math.prod(config.conv_stride[:layer]) for layer, kernel in enumerate(config.conv_kernel))
    return math.prod(config.conv_stride), 1 + sum(spans)


class Frontend:
    """One utterance's features, a chunk at a time. However the samples are cut up, the chunks are the same."""

    def __init__(self, frozen: Frozen) -> None:
        self._model = frozen.model.base_model
        self._normalises = frozen.normalises
        self._hop, self._span = frame_geometry(frozen.model.config)
        self._waiting: Samples = np.zeros(0, np.float32)
        self._latest = self._waiting
        self.restart()

    def restart(self) -> None:
        """Forget all but the latest chunk's samples, which are given again."""
        self._samples = Moments()
        self._channels = Moments()
        self._waiting = np.concatenate([self._latest, self._waiting])

    def chunks(self, samples: Samples, last: bool = False) -> Iterator[Tensor]:
        """The features (frame, width) of each chunk that these samples complete. The `last` one may be short."""
        self._waiting = np.concatenate([self._waiting, samples])
        whole = self.samples_in(CHUNK)
        while len(self._waiting) >= (self._span if last else whole):
            features = self._features(torch.tensor(self._waiting[:whole], device=self._model.device))
            self._latest, self._waiting = np.split(self._waiting, [CHUNK * self._hop])
            yield features

    def samples_in(self, frames: int) -> int:
        return (frames - 1) * self._hop + self._span

    def _features(self, samples: Tensor) -> Tensor:
        layers = list(self._model.feature_extractor.conv_layers)
        self._samples.add(samples[:, None])
        variance = self._samples.variance + INPUT_EPSILON if self._normalises else samples.new_ones(1)
        if self._model.config.feat_extract_norm == "group":
            states = self._group_normalised(layers.pop(0), samples, variance)
        else:
            states = ((samples - self._samples.mean) * variance.rsqrt() if self._normalises else samples)[None]
        states = states[None].to(self._model.dtype)
        for layer in layers:
            states = layer(states)
        features: Tensor = self._model.feature_projection(states.mT)[0][0]
        return features

    def _group_normalised(self, layer: Any, samples: Tensor, variance: Tensor) -> Tensor:
        """This norm undoes any offset and scale of the samples, so their variance only scales its epsilon."""
        convolution = layer.conv
        norm = layer.layer_norm
        windows = samples.unfold(0, convolution.kernel_size[0], convolution.stride[0])
        filtered = functional.linear(windows, convolution.weight[:, 0].float())
        self._channels.add(filtered)
        scale = norm.weight * (self._channels.variance + norm.eps * variance).rsqrt()
        states: Tensor = layer.activation(torch.addcmul(norm.bias - self._channels.mean * scale, filtered, scale))
        return states.T
