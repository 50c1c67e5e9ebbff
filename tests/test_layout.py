"""Imports go one way: down the table in docs/development.md."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src"


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{name.name}" for name in node.names)
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


FILES = {
    ".".join(path.relative_to(SOURCE).with_suffix("").parts).removesuffix(".__init__"): path
    for path in SOURCE.rglob("*.py")
    if path.parent.name != "strode" or not path.stem.startswith("__")
}
IMPORTED = {module: set(imports(path)) & FILES.keys() for module, path in FILES.items()}


def test_nothing_imports_from_a_later_row():
    rows = re.findall(r"^\| (`\w+(?:/|\.py)`.*?) \|", (ROOT / "docs/development.md").read_text(), re.MULTILINE)
    rank = {name: index for index, row in enumerate(rows) for name in re.findall(r"`(\w+)", row)}
    assert {module.split(".")[1] for module in FILES} == rank.keys()
    pairs = [(module, other) for module, others in IMPORTED.items() for other in others]
    assert [pair for pair in pairs if rank[pair[1].split(".")[1]] > rank[pair[0].split(".")[1]]] == []


def test_no_two_places_import_each_other():
    places = {}
    for module, others in IMPORTED.items():
        place = module.split(".")[1]
        places.setdefault(place, set()).update({other.split(".")[1] for other in others} - {place})
    assert len(list(TopologicalSorter(places).static_order())) == len(places)
