"""Spreading files over processes or a cluster. Results come in the order of the files, whoever works on them."""

import os
import signal
import sys
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import BrokenExecutor, CancelledError, Executor, Future
from contextlib import contextmanager, suppress
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple, TypeVar

from strode.errors import StrodeError
from strode.support.checks import check_count
from strode.support.extras import require_dask
from strode.support.progress import Progress

Item = TypeVar("Item")
Result = TypeVar("Result")
MOST_JOBS = 1024
CONNECTION_SECONDS = 10
DIED = "its process died, as happens when memory runs out"


class Folder(NamedTuple):
    """The caller's working folder. A worker may have another."""

    path: Path

    def locate(self, file: Path) -> Path:
        return file if Path.cwd() == self.path else self.path / file

    def as_typed(self, words: str) -> str:
        """With the paths in them as the caller would have seen them."""
        return words if Path.cwd() == self.path else words.replace(f"{self.path}{os.sep}", "")


def in_order(
    work: Callable[[Item], Result], items: Sequence[Item], executor: Executor | None, progress: Progress, stage: str
) -> Iterator[Result | Exception]:
    """What `work` gives for each item, or else the error that it raised. `progress` is told as each comes."""
    futures: list[Future[Result]] = []
    try:
        with suppress(BrokenExecutor):
            futures.extend(executor.submit(work, item) for item in items if executor)
        for done, (item, future) in enumerate(zip_longest(items, futures)):
            if len(items) > 1:
                progress(f"{stage} {done + 1:,} of {len(items):,}", done / len(items))
            try:
                outcome: Result | Exception = _result(future, work, item) if executor else work(item)
            except Exception as error:
                outcome = error
            yield outcome
    finally:
        for future in futures:
            future.cancel()


def _result(future: Future[Result] | None, work: Callable[[Item], Result], item: Item) -> Result:
    """There is no `future` if the pool broke before the item was sent."""
    try:
        if future:
            return future.result()
    except BrokenExecutor:
        pass
    except CancelledError as error:
        raise StrodeError("its work was cancelled, as happens when a cluster shuts down") from error
    except Exception as error:
        # Known by its name, since Dask is optional and slow to import.
        if type(error).__name__ == "KilledWorker":
            raise StrodeError(DIED) from error
        raise
    # A process that dies takes its whole pool along, so each file that is left gets one of its own.
    with suppress(BrokenExecutor), _processes(1) as alone:
        return alone.submit(work, item).result()
    raise StrodeError(DIED)


@contextmanager
def executor_for(jobs: int, scheduler: str | None, items: int) -> Iterator[Executor | None]:
    """For the options of those names. None where this process does the work itself."""
    check_count(jobs, "--jobs", 1, MOST_JOBS)
    if scheduler is not None:
        if jobs > 1:
            raise StrodeError("--jobs and --scheduler contradict each other: a cluster has its own number of workers")
        with _cluster(scheduler) as executor:
            yield executor
    elif min(jobs, items) > 1:
        with _processes(min(jobs, items)) as executor:
            yield executor
    else:
        yield None


@contextmanager
def _cluster(address: str) -> Iterator[Executor]:
    require_dask()
    from distributed import Client

    try:
        client = Client(address, timeout=CONNECTION_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise StrodeError(f"--scheduler: no Dask scheduler answers at {address!r}") from error
    with client:
        yield client.get_executor(pure=False)


@contextmanager
def _processes(count: int) -> Iterator[Executor]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # Spawned, since a fork would copy the locks of Arrow's threads.
    pool = ProcessPoolExecutor(count, multiprocessing.get_context("spawn"), _start_worker)
    others = set(multiprocessing.active_children())
    try:
        yield pool
    except BaseException:
        for process in set(multiprocessing.active_children()) - others:
            process.terminate()
        raise
    finally:
        pool.shutdown(cancel_futures=True)


def _start_worker() -> None:
    """Ctrl-C is the parent's to handle. As an exception, its signal to stop takes unfinished drafts away."""
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
