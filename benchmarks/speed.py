"""`strode retime` from process start to output, in turn with another build of it, on the field recordings.

python benchmarks/speed.py SUITE 'OTHER COMMAND' [RECORDING ...]
"""

import argparse
import shlex
import sys
import tempfile
import time
import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import strode


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("other")
    parser.add_argument("recordings", nargs="*")
    arguments = parser.parse_args()
    sys.path.insert(0, str(arguments.suite))
    import field

    names = sorted(path.name.removesuffix(".csv.gz") for path in (field.c.DATA / "field").glob("*.csv.gz"))
    this, times = shlex.join([sys.executable, "-m", "strode"]), {}
    warm = partial(strode.retime, gaps="drops", effort=0)
    warnings.simplefilter("ignore", strode.WeakTimingWarning)
    warm(np.random.default_rng(0).random((100, 2)))
    for name in arguments.recordings or names:
        with tempfile.TemporaryDirectory() as folder:
            trial = field.damage("singles", *field.public(name), Path(folder), np.random.default_rng(0))
            own = {"other": seconds(partial(field.retime, arguments.other, trial, 0))}
            own["default"] = seconds(partial(field.retime, this, trial, 0))
            trial.flags += ["--effort", "0"]
            own["effort 0"] = seconds(partial(field.retime, this, trial, 0))
            times[name] = own | {"effort 0, warm": seconds(partial(warm, pd.read_csv(trial.path)))}
        print(name, {label: round(value, 2) for label, value in times[name].items()}, flush=True)
    table = pd.DataFrame(times).T
    print(table.agg(["min", "median", "max", "sum"]).round(2))
    print("Times as fast as the other, in all:", (table["other"].sum() / table.sum()).round(1).to_dict())


if __name__ == "__main__":
    main()
