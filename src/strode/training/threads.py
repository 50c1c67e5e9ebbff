"""Independent pieces of work, one to a core. On small tensors that beats sharing each operation between cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """With no gradients. `work` must draw no random numbers, since the order in which pieces run is not fixed."""
    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        return list(pool.map(torch.no_grad()(work), items))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
