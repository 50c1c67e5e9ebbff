"""The manual's example of a format from another package, installed as pip would leave it."""

import json
import re
import sys
import tomllib
from pathlib import Path

import pytest

import strode
from strode.inputs import files_in
from strode.io import registry

PAGE = (Path(__file__).parents[2] / "docs/development.md").read_text()


@pytest.fixture
def package(tmp_path, monkeypatch):
    site = tmp_path / "site"
    (site / "strode_toy-1.dist-info").mkdir(parents=True)
    code = re.search(r"```python\n([^`]*class ToyReader.*?)READERS.insert", PAGE, re.DOTALL)[1]
    (site / "strode_toy.py").write_text(code)
    project = tomllib.loads(re.search(r"```toml\n(.*?)```", PAGE, re.DOTALL)[1])["project"]
    [(group, points)] = project["entry-points"].items()
    points |= {"csv": "absent:Reader", "broken": "absent:Reader"}
    lines = [f"[{group}]", *(f"{name} = {value}" for name, value in points.items())]
    (site / "strode_toy-1.dist-info/entry_points.txt").write_text("\n".join(lines))
    (site / "strode_toy-1.dist-info/METADATA").write_text("Name: strode-toy\nVersion: 1\n")
    monkeypatch.syspath_prepend(site)
    monkeypatch.chdir(tmp_path)
    registry._entry_points.cache_clear()
    yield
    registry._entry_points.cache_clear()
    sys.modules.pop("strode_toy", None)


def test_its_files_are_found_in_a_folder_and_read(package):
    Path("study").mkdir()
    Path("study/in.TOY").write_text(json.dumps({"hertz": 20, "columns": {"x": [4, 7, 5], "n": [0, 1, 3]}}))
    [path] = files_in(Path("study"))
    stream = strode.open(path).only()
    assert (stream.rate, stream.hints, [*stream.read().x]) == (20, {"counter": "n"}, [4, 7, 5])


def test_a_broken_package_spoils_only_its_own_files(package):
    for name in ("in.csv", "in.other", "in.broken"):
        Path(name).write_text("x\n1\n2\n")
    assert strode.open("in.csv").only().rows == strode.open("in.other").only().rows == 2
    with pytest.raises(strode.StrodeError, match="cannot load absent:Reader"):
        strode.open("in.broken")


@pytest.mark.parametrize("entry", [entry for entry in registry.READERS if isinstance(entry, registry.Deferred)])
def test_a_deferred_reader_is_listed_with_all_its_endings(entry):
    assert sorted(entry.endings) == sorted(entry.reader.endings)
