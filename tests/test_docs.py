"""The manual's examples run, and print what it says they print."""

import ast
import inspect
import re
import shlex
from operator import attrgetter
from pathlib import Path

import pytest
from command import strode as command

import strode

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
FAULTY_STATUS = 3


@pytest.mark.parametrize(
    "page", ["README.md", "docs/tutorial.md", "docs/sync.md", "docs/hints.md", "docs/paper.md", "docs/reproduction.md"]
)
def test_a_page_of_examples(page, tmp_path, monkeypatch, capsys):
    """A console block shows some lines of each answer. A text block is all that the Python before it printed."""
    monkeypatch.chdir(tmp_path)
    blocks = re.findall(r"```(python|console|text)\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    names, printed = {}, None
    for language, block in blocks:
        if language == "python":
            exec(block, names)
            printed = capsys.readouterr().out
        elif language == "text":
            assert printed == block
        else:
            run_commands(block)


def run_commands(block):
    before, *examples = re.split(r"^\$ strode ", block, flags=re.MULTILINE)
    assert not before
    for example in examples:
        typed, *shown = example.splitlines()
        result = command(*shlex.split(typed))
        is_faulty = typed.startswith("check") and ": faulty" in example
        assert result.exit_code == (FAULTY_STATUS if is_faulty else 0), result.output
        assert [line for line in shown if line not in result.stdout] == [], result.output


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]


def test_the_reference_has_every_public_name_with_its_arguments_and_defaults():
    page = (ROOT / "docs/api.md").read_text().partition("## The paper's models")[0]
    assert set(strode.__all__) <= set(re.findall(r"`(\w+)", page))
    calls = [call for call in re.findall(r"`([\w.]+)\((.*?)\)`", page) if call[0].split(".")[0] in strode.__all__]
    assert {name for name in strode.__all__ if name.islower()} <= {name for name, _ in calls}
    for name, shown in calls:
        parameters = inspect.signature(attrgetter(name)(strode)).parameters.values()
        real = inspect.Signature([each.replace(annotation=each.empty) for each in parameters if each.name != "self"])
        assert ast.unparse(ast.parse(f"def f({shown}): pass").body[0].args) == str(real)[1:-1], name


def test_the_changelog_begins_with_this_version():
    assert re.search(r"^## (.*)", (ROOT / "CHANGELOG.md").read_text(), re.MULTILINE)[1] == strode.__version__
