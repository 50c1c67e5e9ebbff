import ast
import os
import subprocess
import sys
from pathlib import Path

import pytest

import strode

SCRIPT = """
from strode.support.compiled import compiled

@compiled
def double(x):
    return 2 * x

print(double(10), len(double.signatures), sum(double.stats.cache_hits.values()))
"""
PACKAGE = Path(strode.__file__).parent
SOURCES = {path: path.read_text() for path in PACKAGE.rglob("*.py")}
COMPILED = [path for path, source in SOURCES.items() if "\n@compiled" in source]


@pytest.mark.parametrize("writable", [True, False])
def test_code_is_cached_where_it_can_be_and_runs_either_way(tmp_path, writable):
    (tmp_path / "script.py").write_text(SCRIPT)
    cache = tmp_path / "__pycache__"
    if not writable:
        # No folder can be made at or under a file, whoever the user is.
        cache.touch()
    environment = os.environ | dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME", "HOME"], str(cache))
    printed = [subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, env=environment) for _ in range(2)]
    assert [[*map(int, line.split())] for line in printed] == [[20, 1, 0], [20, 1, writable]]


def imports(path):
    """The full name of each thing that a file imports from a module as it loads."""
    lines = [line for line in ast.parse(SOURCES[path]).body if isinstance(line, ast.ImportFrom)]
    return [f"{line.module}.{alias.name}" for line in lines for alias in line.names]


@pytest.mark.parametrize("path", COMPILED, ids=lambda path: path.stem)
def test_compiled_code_stands_alone_in_its_file_and_is_imported_only_when_it_runs(path):
    module = ".".join(path.relative_to(PACKAGE.parent).with_suffix("").parts)
    constants = [name for name in imports(path) if name.rpartition(".")[2].isupper()]
    importers = [other for other in SOURCES if any(f"{name}.".startswith(f"{module}.") for name in imports(other))]
    # The linear source is itself imported only when it runs.
    assert not constants and set(importers) <= {PACKAGE / "content/linear/source.py"}
