"""The manual's examples run, and print what it says they print."""

import re
import shlex
from pathlib import Path

import pytest
from command import strode

ROOT = Path(__file__).parent.parent


@pytest.mark.parametrize("page", ["hints.md", "paper.md", "reproduction.md"])
def test_a_page_of_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blocks, names = re.findall(r"```(python|console)\n(.*?)```", (ROOT / "docs" / page).read_text(), re.DOTALL), {}
    assert blocks
    for language, block in blocks:
        if language == "python":
            exec(block, names)
        else:
            command, *shown = block.splitlines()
            result = strode(*shlex.split(command.removeprefix("$ strode ")))
            assert result.exit_code == 0 and all(line in result.stdout for line in shown), result.output


@pytest.mark.parametrize("page", [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
