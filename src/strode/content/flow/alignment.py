"""Placing the next few rows along one predicted curve.

`scores[view, mode, row, k]` is the log-likelihood of a row if the time elapsed since
the view's origin lies in bin k. Elapsed time grows by independent gaps, so summing
over every placement is a short forward-backward pass.
"""

import torch
from torch import Tensor

TINY = 1e-20


def advance_matrix(pmf: Tensor) -> Tensor:
    """Entry [a, b] is the chance that one more gap takes the elapsed time from bin a to bin b."""
    bins = torch.arange(len(pmf), device=pmf.device)
    lag = bins[:-1] - bins[:, None]
    within = pmf[lag.clamp(min=0)] * (lag >= 0)
    return torch.cat([within, pmf.flip(0).cumsum(0).unsqueeze(1)], dim=1)


def log_likelihood(scores: Tensor, log_weights: Tensor, prior: Tensor) -> Tensor:
    """The log-likelihood of each view's rows, summed over modes and placements."""
    advance = advance_matrix(prior)
    rest = scores.new_zeros(())
    for row in reversed(scores.unbind(2)):
        here = row + rest
        peak = here.detach().amax(-1, keepdim=True)
        rest = ((here - peak).exp() @ advance.T + TINY).log() + peak
    return (rest[..., 0] + log_weights).logsumexp(1)


def gap_likelihoods(scores: Tensor, log_weights: Tensor, prior: Tensor) -> Tensor:
    """Entry [view, row, k]: the posterior over the prior of bin k, for the gap that ends at that row."""
    prior, size = prior.double(), len(prior)
    advance = advance_matrix(prior)
    emissions = (scores - scores.amax((1, 3), keepdim=True)).double().clamp(min=-150).exp().unbind(2)
    onward = [emissions[-1]]
    for emission in reversed(emissions[:-1]):
        onward.insert(0, emission * (onward[0] @ advance.T))

    elapsed = log_weights.double().exp().unsqueeze(-1) * (torch.arange(size, device=scores.device) == 0)
    ratios = []
    for emission, rest in zip(emissions, onward, strict=True):
        # The correlation sum_t elapsed[t] rest[t + k], where `rest` keeps its last value past the grid.
        extended = torch.cat([rest, rest[..., -1:].expand_as(rest)], -1)
        spectrum = (torch.fft.rfft(elapsed, 2 * size).conj() * torch.fft.rfft(extended)).sum(1)
        ratio = torch.fft.irfft(spectrum, 2 * size)[..., :size].clamp(min=0) + 1e-300
        ratios.append(ratio / (ratio @ prior).unsqueeze(-1))
        elapsed = (elapsed @ advance) * emission
    return torch.stack(ratios, 1)
