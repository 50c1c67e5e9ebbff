"""The recogniser's transformer, over a window of the latest frames and a bounded cache of those before."""

from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

CHUNK = 16
"""The frames that are gathered before each pass."""
REVISED = 32
"""So many earlier frames are encoded again with each chunk, now that more of their future has come."""
CACHED = 256
"""The frames before those, whose keys and values are kept."""
POSTDICTED = 8
"""The latest frames, which are encoded once more beside a generated future."""


class Window(NamedTuple):
    """What a pass leaves. Every tensor has an axis of streams first, and ends at the latest frame."""

    features: Tensor
    """(stream, frame, width): the window's, and as many before it as the positional convolution reads."""
    keys: list[Tensor]
    """For each layer, (stream, head, frame, width of a head): the cache, and then the window."""
    values: list[Tensor]
    states: list[Tensor]
    """The window's frames after each layer, (stream, frame, width)."""
    logits: Tensor
    """(stream, frame, unit), for the window's frames."""


class Future(NamedTuple):
    """Frames that stand in for those not yet heard."""

    features: Tensor
    """(stream, frame, width)"""
    offsets: Tensor
    """(stream, layer, frame, width): what is added to their states before each layer."""


class Encoder:
    """`model` is a frozen `Wav2Vec2ForCTC`."""

    def __init__(self, model: Any) -> None:
        self._encoder = model.base_model.encoder
        self._head = model.lm_head
        self._norm_first = model.config.do_stable_layer_norm
        self._heads = model.config.num_attention_heads
        # Read once, since the weight is worked out from its norm and direction at every use.
        self._kernel = self._encoder.pos_conv_embed.conv.weight.detach()
        self._reach = self._kernel.shape[-1] // 2

    def advance(self, before: Window | None, chunk: Tensor) -> Window:
        """Take in the features (stream, frame, width) that follow a window, or that begin an utterance."""
        return self._encode(before, chunk, 0 if before is None else min(REVISED, before.logits.shape[1]))

    def postdict(self, window: Window, future: Future) -> Tensor:
        """The window's logits, once its latest frames have been encoded again with a future after them."""
        again = min(POSTDICTED, window.logits.shape[1])
        dtype = window.features.dtype
        offsets = functional.pad(future.offsets.to(dtype), (0, 0, again, 0))
        logits = self._encode(window, future.features.to(dtype), again, offsets).logits
        return torch.cat([window.logits[:, :-again], logits[:, :again]], 1)

    def offline(self, features: Tensor) -> Tensor:
        """The logits (frame, unit) of an utterance whose features (frame, width) are all seen at once."""
        logits: Tensor = self._head(self._encoder(features[None]).last_hidden_state)
        return logits[0].float()

    def _encode(self, before: Window | None, new: Tensor, again: int, offsets: Tensor | None = None) -> Window:
        """Encode the last `again` frames of `before`, and `new`."""
        count = again + new.shape[1]
        features = new if before is None else torch.cat([before.features, new], 1)
        states = features[:, -count:] + self._positions(features, count)
        if not self._norm_first:
            states = self._encoder.layer_norm(states)
        kept = slice(-again - CACHED, -again)
        keys, values, layers = [], [], []
        for index, layer in enumerate(self._encoder.layers):
            attention = layer.attention
            if offsets is not None:
                states = states + offsets[:, index]
            normed = layer.layer_norm(states) if self._norm_first else states
            query, key, value = (
                projection(normed).unflatten(-1, (self._heads, -1)).transpose(1, 2)
                for projection in (attention.q_proj, attention.k_proj, attention.v_proj)
            )
            if before is not None:
                key = torch.cat([before.keys[index][:, :, kept], key], 2)
                value = torch.cat([before.values[index][:, :, kept], value], 2)
            # For so few queries, torch's fused attention takes three times as long backwards.
            attended = (query * query.shape[-1] ** -0.5 @ key.mT).softmax(-1) @ value
            states = states + attention.out_proj(attended.transpose(1, 2).flatten(2))
            if self._norm_first:
                states = states + layer.feed_forward(layer.final_layer_norm(states))
            else:
                states = layer.layer_norm(states)
                states = layer.final_layer_norm(states + layer.feed_forward(states))
            keys.append(key)
            values.append(value)
            layers.append(states)
        logits = self._head(self._encoder.layer_norm(states) if self._norm_first else states)
        return Window(features[:, -self._reach - REVISED - CHUNK :], keys, values, layers, logits.float())

    def _positions(self, features: Tensor, count: int) -> Tensor:
        """The positional embedding of the last `count` frames. What lies beyond them is zero, as after an utterance."""
        embedding = self._encoder.pos_conv_embed
        kernel = self._kernel[..., : self._reach + count]
        margins = (self._reach + count - features.shape[1], kernel.shape[-1] - self._reach - 1)
        padded = functional.pad(features.mT, margins)
        mixed = functional.conv1d(padded, kernel, embedding.conv.bias, groups=embedding.conv.groups)
        positions: Tensor = embedding.activation(mixed).mT
        return positions
