"""STRODE as published (Huang et al., ICML 2021), with its baselines and data. For timing, use `strode.retime`."""

from strode.paper.divergence import kl_bound
from strode.paper.model import Inference, Model
from strode.simulate.digits import rotating_digits
from strode.simulate.sine import sine_waves

__all__ = ["Inference", "Model", "kl_bound", "rotating_digits", "sine_waves"]
