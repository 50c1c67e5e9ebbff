"""Random changes to frames that leave the words as they are."""

import math

import torch
from torch import Tensor
from torch.nn.functional import interpolate

from strode.speech.features import BANDS, FLOOR

TEMPO = 0.25
WARP = 0.12
GAIN = 2.0
TILT, TILT_TERMS = 0.4, 4
NARROW_SHARE, NARROW_BAND, NARROW_SLOPE = 0.1, 29.5, 5.0
"""A share is cut off near the band at 4 kHz, as audio sampled at 8 kHz is."""
BAND_MASKS, WIDEST_BAND_MASK = 2, 5
FRAMES_PER_MASK, LONGEST_TIME_MASK = 60, 5


def _within(reach: float, *shape: int) -> Tensor:
    return reach * (2 * torch.rand(shape) - 1)


def at_another_tempo(frames: Tensor) -> Tensor:
    length = max(1, round(len(frames) * math.exp(_within(TEMPO))))
    return interpolate(frames.T[None].float(), length, mode="linear")[0].T


def in_another_voice(frames: Tensor) -> Tensor:
    """Each row of (batch, time, band) gets another vocal tract, loudness and microphone."""
    count = len(frames)
    bands = torch.arange(BANDS)
    sources = (bands * _within(WARP, count, 1).exp()).clamp(max=BANDS - 1)
    warp = (1 - (sources.unsqueeze(1) - bands.unsqueeze(1)).abs()).clamp(min=0)
    cosines = (math.pi / BANDS * torch.arange(1, TILT_TERMS + 1)[:, None] * (bands + 0.5)).cos()
    colour = _within(GAIN, count, 1, 1) + TILT * torch.randn(count, 1, TILT_TERMS) @ cosines
    cutoffs = torch.where(torch.rand(count, 1, 1) < NARROW_SHARE, NARROW_BAND + _within(1.5, count, 1, 1), 2 * BANDS)
    return (frames @ warp + colour - NARROW_SLOPE * (bands - cutoffs).clamp(min=0)).clamp(min=FLOOR)


def masked(frames: Tensor) -> Tensor:
    """SpecAugment (Park et al., 2019), on normalised frames (batch, time, band)."""
    count, length, _ = frames.shape
    times = _uncovered(count, length, max(1, length // FRAMES_PER_MASK), LONGEST_TIME_MASK)
    return frames * (times[:, :, None] & _uncovered(count, BANDS, BAND_MASKS, WIDEST_BAND_MASK)[:, None]).to(frames)


def _uncovered(count: int, length: int, masks: int, widest: int) -> Tensor:
    widths = torch.randint(widest + 1, (count, masks, 1))
    offsets = torch.arange(length) - (torch.rand(count, masks, 1) * (length - widths + 1)).long()
    return ((offsets < 0) | (offsets >= widths)).all(1)
