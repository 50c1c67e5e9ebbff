"""`strode retime` from process start to output, in turn with another build of it, on the acceptance suite's cases.

python benchmarks/speed.py SUITE 'OTHER COMMAND' [CASE ...] [--seed N]
"""

import argparse
import shlex
import sys
import tempfile
import time
from pathlib import Path

import numpy as np


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("other")
    parser.add_argument("cases", nargs="*", help="default: the core group")
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_intermixed_args()
    sys.path.insert(0, str(arguments.suite))
    from score import CASES, judge, retime

    chosen = [case for case in CASES if case.name in arguments.cases or (not arguments.cases and case.group == "core")]
    commands = {"this": shlex.join([sys.executable, "-m", "strode"]), "other": arguments.other}
    seconds: dict[str, list[float]] = {name: [] for name in commands}
    for case in chosen:
        with tempfile.TemporaryDirectory() as folder:
            trial = case.build(Path(folder), np.random.default_rng(arguments.seed))
            for name, command in commands.items():
                start = time.perf_counter()
                result = retime(command, trial, arguments.seed)
                seconds[name].append(time.perf_counter() - start)
                passed, words = judge(case, result, trial)
                print(
                    f"{'ok' if passed else 'SHORT'} {case.name}, {name}: {seconds[name][-1]:.1f} s, {words}", flush=True
                )
    this, other = (np.median(own) for own in seconds.values())
    print(f"Medians: this {this:.1f} s, other {other:.1f} s, ratio {this / other:.2f}")


if __name__ == "__main__":
    main()
