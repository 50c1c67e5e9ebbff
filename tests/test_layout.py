"""Imports go one way, down the table in docs/development.md, and few of them lead to torch."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parent.parent
SOURCE = ROOT / "src"
# What trains a network, or reads video with one.
MAY_LOAD_TORCH = ("paper", "speech", "ode", "training", "simulate.digits", "repair.curves", "content.torch_source")
MAY_LOAD_TORCH += ("content.flow", "content.advection", "content.motion")
MAY_LOAD_TORCH += ("content.pretrained.top", "content.pretrained.adaptation")


def is_for_types(node):
    return isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"


def is_deferred(node):
    return is_for_types(node) or isinstance(node, ast.FunctionDef)


def walk(node, skips):
    yield node
    for child in ast.iter_child_nodes(node):
        if not skips(child):
            yield from walk(child, skips)


def imports(path, skips=lambda node: False):
    for node in walk(ast.parse(path.read_text()), skips):
        if isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            yield from (f"{node.module}.{name.name}" for name in node.names)
            yield node.module
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def with_packages(names):
    """Importing a module imports each package above it too."""
    return {name.rsplit(".", depth)[0] for name in names for depth in range(name.count(".") + 1)}


def unlisted(modules):
    allowed = {f"strode.{name}" for name in MAY_LOAD_TORCH}
    return {module for module in modules if not with_packages([module]) & allowed}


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


def test_only_the_listed_modules_name_torch():
    naming = {module for module, path in FILES.items() if "torch" in with_packages(imports(path, is_for_types))}
    # Its one function that needs torch is called only by those that are listed.
    assert unlisted(naming) == {"strode.support.tensors"}


def test_no_other_module_loads_torch_through_them():
    loads = {module: with_packages([module, *imports(path, is_deferred)]) for module, path in FILES.items()}
    heavy = {"torch"}
    while more := {module for module, names in loads.items() if names & heavy} - heavy:
        heavy |= more
    assert unlisted(heavy) == {"torch"}
