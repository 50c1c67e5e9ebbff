"""Many files, in one process, in several and on a Dask cluster."""

import json
import os
import shutil
import signal
import socket
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from command import strode as command
from distributed import LocalCluster
from logs import logged, lost_before
from recordings import without

import strode
from strode import workers
from strode.errors import reason_for
from strode.support.progress import silent

TICKS = {"long.csv": without(20_000, 5, 700, 9000), "sound.csv": without(300), "short.csv": without(300, 100)}
FILES = ["long.csv", "empty.csv", "sound.csv", "absent.csv", "short.csv"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Its worker is another process, in another folder than the tests'. One death is enough to give a task up."""
    scheduler = {"allowed_failures": 0, "dashboard": False, "dashboard_address": "127.0.0.1:0"}
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path_factory.mktemp("dask")}
    with LocalCluster(n_workers=1, threads_per_worker=2, scheduler_kwargs=scheduler, **options) as started:
        yield started.scheduler_address


@pytest.fixture
def study(folder):
    for name, ticks in TICKS.items():
        logged(ticks).to_csv(name, index=False)
    Path("empty.csv").touch()


@pytest.fixture(params=["--jobs", "--scheduler"])
def spread(request):
    return request.param, 2 if request.param == "--jobs" else request.getfixturevalue("cluster")


def told(result):
    return result.exit_code, result.stdout, result.stderr


def test_check_says_the_same_wherever_it_runs(cluster, study, spread):
    alone = command("check", *FILES, "--json")
    assert [(each["file"], each["lost"]) for each in json.loads(alone.stdout)] == [*zip(TICKS, [3, 0, 1], strict=True)]
    assert alone.exit_code == 1 and len(alone.stderr.splitlines()) == 2
    assert told(command("check", *FILES, "--json", *spread)) == told(alone)


def test_retime_writes_the_same_wherever_it_runs(cluster, study, spread):
    """`log.csv` has no clock, so it waits for the shared model."""
    sharing = "--effort", 0, "--gaps", "drops", "--save-model", "shared"

    def outcome(*options):
        result = command("retime", "log.csv", *FILES, "-o", "out", *sharing, *options)
        written = {path.name: path.read_bytes() for path in Path("out").iterdir()}
        shutil.rmtree("out")
        Path("shared").unlink()
        return *told(result), written

    for name, ticks in TICKS.items():
        logged(ticks).set_axis(["time", "counter", "0", "1", "2"], axis=1).to_csv(name, index=False)
    alone = outcome()
    assert alone[3].keys() == {"log.csv", *TICKS} and "2 of 6 inputs failed" in alone[2]
    other = outcome(*spread)
    assert other[:3] == alone[:3] and other[3].keys() == alone[3].keys()
    for name, written in alone[3].items():
        assert other[3][name].splitlines() == written.splitlines(), name


@pytest.mark.parametrize("kind", ["none", "threads", "cluster"])
def test_the_python_calls_take_any_executor_and_tell_of_progress(cluster, study, kind):
    stages = []
    pool = ThreadPoolExecutor(2) if kind == "threads" else None
    with pool or workers.executor_for(1, cluster if kind == "cluster" else None, len(FILES)) as executor:
        checks = strode.check(FILES, executor=executor, progress=lambda *stage: stages.append(stage))
        timings = strode.retime(FILES, executor=executor, progress=lambda *stage: stages.append(stage))
    assert [each.file for each in checks] == FILES
    assert [each.verdict for each in checks] == ["faulty", "unusable", "sound", "unusable", "faulty"]
    assert stages == 2 * [(f"File {done + 1} of 5", done / 5) for done in range(5)]
    for name, timing in zip(FILES, timings, strict=True):
        if name in TICKS:
            assert (timing.lost_est == lost_before(TICKS[name])).all()
            assert (timing.time_est == strode.retime(name).time_est).all()
            assert len(strode.resample(timing)) == TICKS[name][-1] + 1
        else:
            assert isinstance(timing, strode.StrodeError) and str(Path.cwd()) not in str(timing)


def test_results_come_in_the_order_of_the_items_when_the_first_ends_last():
    second_is_done = threading.Event()

    def work(item):
        assert item or second_is_done.wait(10)
        second_is_done.set()
        return item

    with ThreadPoolExecutor(2) as executor:
        assert [*workers.in_order(work, [0, 1], executor, silent, "")] == [0, 1]


def test_one_long_file_tells_of_progress_within_it(folder):
    stages = []
    table = logged(np.arange(600_000), ["counter"])
    strode.check(table, progress=lambda *stage: stages.append(stage))
    shares = [done for stage, done in stages if stage == "Reading the clock"]
    assert len(shares) > 1 and shares == sorted(set(shares)) and shares[-1] < 1


def outcomes(executor, *signals):
    """Each task sends its own process a signal. SIGCONT does nothing, and gives None."""
    results = workers.in_order(signal.raise_signal, signals, executor, silent, "")
    return [result and reason_for(result) for result in results]


DIED = "its process died, as happens when memory runs out"


def test_a_process_that_dies_spoils_no_other_item_then_or_later():
    with workers.executor_for(2, None, 2) as executor:
        assert outcomes(executor, signal.SIGKILL, signal.SIGCONT) == [DIED, None]
        assert outcomes(executor, signal.SIGCONT) == [None]


def test_a_clusters_worker_that_dies_is_named_and_the_rest_goes_on(cluster):
    with workers.executor_for(1, cluster, 1) as executor:
        assert executor.submit(os.getpid).result() != os.getpid()
        assert outcomes(executor, signal.SIGKILL) == [DIED]
        assert outcomes(executor, signal.SIGCONT) == [None]


def test_work_that_is_cancelled_is_no_fault_of_strodes():
    class Closing(ThreadPoolExecutor):
        def submit(self, *_):
            (future := Future()).cancel()
            return future

    assert "cancelled, as happens when a cluster shuts down" in outcomes(Closing(), signal.SIGCONT)[0]


def test_a_scheduler_that_does_not_answer_is_named(folder, monkeypatch):
    monkeypatch.setattr(workers, "CONNECTION_SECONDS", 0.2)
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = command("check", "log.csv", "--scheduler", f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
    assert result.exit_code == 1 and "no Dask scheduler answers" in result.stderr


@pytest.mark.parametrize(
    ("options", "cause"), [("--jobs 0", "--jobs"), ("--jobs 2 --scheduler tcp://127.0.0.1:0", "contradict")]
)
def test_impossible_options_are_refused(folder, options, cause):
    result = command("check", "log.csv", *options.split())
    assert result.exit_code == 1 and cause in result.stderr
