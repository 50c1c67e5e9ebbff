"""Log-mel frames, each made as soon as its samples are there."""

import kaldi_native_fbank
import numpy as np
import soxr
import torch
from torch import Tensor

from strode.speech.audio import Samples, Sound

RATE = 16_000
BANDS = 40
HOP, WINDOW = 0.010, 0.025
"""Seconds between frames, and in one."""
FULL_SCALE = 32_768
"""Kaldi reads samples as 16-bit numbers."""
FLOOR = 4.0
"""About the rounding noise of 16 bits. Digital silence would otherwise be -16, far from any real sound."""


class LogMel:
    def __init__(self, rate: int) -> None:
        options = kaldi_native_fbank.FbankOptions()
        options.frame_opts.samp_freq = RATE
        options.frame_opts.dither = 0.0
        options.mel_opts.num_bins = BANDS
        self._bank = kaldi_native_fbank.OnlineFbank(options)
        self._given = 0
        self._resampler = None if rate == RATE else soxr.ResampleStream(rate, RATE, 1, quality="MQ")

    def frames(self, samples: Samples, last: bool = False) -> Tensor:
        """The frames (time, band) that these samples complete."""
        if self._resampler is not None:
            samples = self._resampler.resample_chunk(np.ascontiguousarray(samples), last)
        self._bank.accept_waveform(RATE, (samples * FULL_SCALE).tolist())
        ready = self._bank.num_frames_ready
        frames = np.array([self._bank.get_frame(index) for index in range(self._given, ready)], dtype=np.float32)
        self._bank.pop(ready - self._given)
        self._given = ready
        return torch.from_numpy(frames.reshape(-1, BANDS)).clamp(min=FLOOR)


def log_mel(sound: Sound) -> Tensor:
    bank = LogMel(sound.rate)
    return torch.cat([*map(bank.frames, sound.blocks), bank.frames(np.zeros(0, np.float32), last=True)])
