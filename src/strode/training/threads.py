"""Independent pieces of work, one to a core. On small tensors that beats sharing each operation between cores."""

from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_info

Item = TypeVar("Item")
Result = TypeVar("Result")


def thread_count() -> int:
    """As many as the numerical libraries use, so that OMP_NUM_THREADS holds here too."""
    return max((int(library["num_threads"]) for library in threadpool_info()), default=1)


def side_by_side(work: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """With no gradients. `work` must draw no random numbers, since the order in which pieces run is not fixed."""
    import torch

    threads = torch.get_num_threads()
    pool = ThreadPoolExecutor(threads, initializer=torch.set_num_threads, initargs=(1,))
    try:
        return list(pool.map(torch.no_grad()(work), items))
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)
