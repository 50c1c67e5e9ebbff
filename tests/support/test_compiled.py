import os
import subprocess
import sys

import pytest

OUTER = """
from inner import SHIFT, scaled
from strode.support.compiled import compiled

@compiled
def outer(x):
    return scaled(x) + SHIFT

print(outer(10), sum(outer.dispatcher.stats.cache_hits.values()))
"""
INNER = """
from strode.support.compiled import compiled_part

SHIFT = {shift}

@compiled_part
def scaled(x):
    return {factor} * x
"""


@pytest.fixture
def run(tmp_path):
    """Gives the result, and whether it came from the cache."""
    (tmp_path / "outer.py").write_text(OUTER)

    def run(factor=2, shift=0):
        (tmp_path / "inner.py").write_text(INNER.format(factor=factor, shift=shift))
        environment = {**os.environ, "NUMBA_CACHE_DIR": str(tmp_path / "cache")}
        printed = subprocess.check_output([sys.executable, "-B", "outer.py"], cwd=tmp_path, env=environment)
        return [*map(int, printed.split())]

    return run


def test_a_change_in_another_file_is_never_hidden_by_the_cache(run):
    assert [run(), run(), run(factor=3), run(factor=3, shift=1)] == [[20, 0], [20, 1], [30, 0], [31, 0]]


@pytest.mark.parametrize("ending", ["nbi", "nbc"])
def test_a_damaged_cache_mends_itself(run, tmp_path, ending):
    run()
    next(tmp_path.rglob(f"*.{ending}")).write_bytes(b"")
    assert [run(), run()] == [[20, 0], [20, 1]]
