"""The processes that torchrun starts, working as one. Outside `joined`, this process is alone."""

from __future__ import annotations

import gc
import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import timedelta
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from strode.training.setting import checked_device, seeded

if TYPE_CHECKING:
    from torch import Tensor

Item = TypeVar("Item")

LONGEST_WAIT = timedelta(days=7)
"""One process's files may take far longer than another's. If one dies, torchrun stops the rest."""


class _Rank(NamedTuple):
    rank: int
    size: int


_ALONE = _Rank(0, 1)
_rank = ContextVar("rank", default=_ALONE)


@contextmanager
def joined(device: str) -> Iterator[None]:
    """Only the commands join. A program's own processes may each have other data, and must not wait for each other."""
    import torch
    from torch import distributed

    place = torch.device(checked_device(f"cuda:{os.environ['LOCAL_RANK']}" if device == "cuda" else device))
    if on_gpu := place.type == "cuda":
        torch.cuda.set_device(place)
    distributed.init_process_group("cpu:gloo,cuda:nccl" if on_gpu else "gloo", timeout=LONGEST_WAIT)
    token = _rank.set(_Rank(distributed.get_rank(), distributed.get_world_size()))
    try:
        yield
    finally:
        _rank.reset(token)
        distributed.destroy_process_group()
        # A finished network may still hold the group, whose threads abort the process if they run on into its exit.
        gc.collect()


def process_count() -> int:
    return _rank.get().size


def is_leader() -> bool:
    """Whether this is the process that writes what all have made together."""
    return _rank.get().rank == 0


def own_share(items: Sequence[Item]) -> Sequence[Item]:
    rank, size = _rank.get()
    return items[rank::size]


def all_gather(item: Item) -> list[Item]:
    """Every process's item, the leader's first."""
    items: list[Any] = [item] * _rank.get().size
    if len(items) > 1:
        from torch import distributed

        distributed.all_gather_object(items, item)
    return items


def broadcast(item: Item) -> Item:
    """The leader's. Rounding differs between machines, and a process that branched alone would wait for ever."""
    return all_gather(item)[0]


def shared_loss(batch: Tensor, mean_loss: Callable[[Tensor], Tensor]) -> Tensor:
    """The loss on this process's share of a batch that all have drawn alike. Their mean is the whole batch's."""
    import torch

    rank, size = _rank.get()
    if size == 1:
        return mean_loss(batch)
    share = batch[rank::size]
    # Draws that depend on the share come from another stream, so that later batches are those of one process.
    with seeded(hash((rank, zlib.crc32(torch.get_rng_state().numpy().data), *batch.tolist())) % 2**63):
        return mean_loss(share if len(share) else batch[:1]) * (len(share) * size / len(batch))
