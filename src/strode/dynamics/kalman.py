"""Many Kalman filters at once for an autoregression with missing samples.

A filter's state is the last `order` samples of each component. Only recently missing
samples make it uncertain, so its covariance is held as a square root of low rank:
`state[component, filter, 0]` is the mean, and the `RANK` rows after it are that root.
"""

import math

import torch
from torch import Tensor

RANK = 4
DEGREES_OF_FREEDOM = 6.0
VOLATILITY_RATE = 0.15
VOLATILITY_SHARED = 0.3
FIRST_VOLATILITY = 2.0
LEAST_VOLATILITY = 1e-2
SHOCKS = ((0.9, 1.0), (0.08, 3.0), (0.018, 15.0), (0.002, 300.0))
"""Chance and variance factor of a jolt to all components, which would otherwise pass for a loss."""


class FilterBank:
    """`coefficients` is (component, order), newest lag first, for innovations of unit variance."""

    def __init__(self, coefficients: Tensor, longest_gap: int) -> None:
        components, order = coefficients.shape
        companion = torch.diag(coefficients.new_ones(order - 1), -1).repeat(components, 1, 1)
        companion[:, 0] = coefficients
        powers = torch.stack([torch.linalg.matrix_power(companion, gap) for gap in range(longest_gap + 1)])
        self.coefficients = coefficients.float().unsqueeze(-1)
        self.powers = powers.mT.float().contiguous()
        self.predictors = powers[1:, :, 0].permute(1, 2, 0).float().contiguous()
        impulses = powers[:-1, :, :, 0]
        self.innovation_variance = impulses[..., 0].square().cumsum(0).T.unsqueeze(1).float()
        self.skip_roots = [
            low_rank_root(impulses[:skipped].transpose(0, 1))[:, :skipped].float() for skipped in range(1, longest_gap)
        ]

    def start(self, first: Tensor, root: Tensor) -> None:
        """Begin at `first` (component, filter), with the samples before it uncertain by `root`."""
        components, filters = first.shape
        mean = first[:, :, None, None].expand(-1, -1, 1, root.shape[-1])
        self.state = torch.cat([mean, root.float().unsqueeze(1).expand(-1, filters, -1, -1)], 2)
        self.volatility = torch.full((components, filters), FIRST_VOLATILITY)

    def score(self, row: Tensor) -> Tensor:
        """The log-likelihood (filter, gap) of the next row, for gaps of 1, 2 and so on."""
        components, filters = row.shape
        predicted = (self.state.flatten(1, 2) @ self.predictors).view(components, filters, 1 + RANK, -1)
        log_volatility = self.volatility.log()
        self._scale = torch.lerp(log_volatility, log_volatility.mean(0), VOLATILITY_SHARED).exp()
        variance = (predicted[:, :, 1:].square().sum(2) + self.innovation_variance) * self._scale.unsqueeze(-1)
        self._surprise = (row.unsqueeze(-1) - predicted[:, :, 0]).square() / variance
        shocks = [
            math.log(chance / factor ** (components / 2))
            - (DEGREES_OF_FREEDOM + 1) / 2 * (1 + self._surprise / (DEGREES_OF_FREEDOM * factor)).log().sum(0)
            for chance, factor in SHOCKS
        ]
        return (torch.stack(shocks).logsumexp(0) - variance.log().sum(0) / 2).nan_to_num(-1e6, -1e6, -1e6)

    def advance(self, row: Tensor, parents: Tensor, skipped: Tensor) -> None:
        """After `score`: each filter becomes a parent that skipped some samples and then saw `row`."""
        surprise = self._surprise[:, parents, skipped]
        tempered = surprise * ((DEGREES_OF_FREEDOM + 1) / (DEGREES_OF_FREEDOM + surprise)).sqrt()
        volatility = torch.lerp(self.volatility[:, parents], tempered * self._scale[:, parents], VOLATILITY_RATE)
        self.volatility = volatility.clamp(LEAST_VOLATILITY, 1e12)
        state = self.state.index_select(1, parents)
        for count in skipped.unique().tolist():
            if count:
                chosen = (skipped == count).nonzero().squeeze(1)
                state.index_copy_(1, chosen, self._skip(state.index_select(1, chosen), count))
        self.state = self._observe(state, row)

    def _skip(self, state: Tensor, count: int) -> Tensor:
        moved = (state.flatten(1, 2) @ self.powers[count]).view_as(state)
        fresh = self.skip_roots[count - 1].unsqueeze(1).expand(-1, state.shape[1], -1, -1)
        # The oldest doubts make room: later rows have all but settled them.
        return torch.cat([moved[:, :, :1], fresh, moved[:, :, 1 : 1 + RANK - fresh.shape[2]]], 2)

    def _observe(self, state: Tensor, row: Tensor) -> Tensor:
        """Potter's square-root update, then a shift by one sample."""
        predicted = (state.flatten(1, 2) @ self.coefficients).view(*row.shape, 1 + RANK)
        loading = predicted[..., 1:]
        variance = 1 + loading.square().sum(-1, keepdim=True)
        gain = (loading.unsqueeze(-1) * state[:, :, 1:]).sum(2, keepdim=True)
        error = row.unsqueeze(-1) - predicted[..., :1]
        amounts = torch.cat([error / variance, -loading / (variance + variance.sqrt())], -1)
        state = state.addcmul_(amounts.unsqueeze(-1), gain).roll(1, -1)
        state[..., 0] = 0
        state[:, :, 0, 0] = row
        return state


def low_rank_root(draws: Tensor) -> Tensor:
    """R of shape (component, RANK, order) with R'R as near as can be to draws'draws."""
    _, sizes, directions = torch.linalg.svd(draws, full_matrices=False)
    root = (sizes.unsqueeze(-1) * directions)[:, :RANK]
    return torch.nn.functional.pad(root, (0, 0, 0, RANK - root.shape[1]))
