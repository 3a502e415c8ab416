"""The manual's examples run, and what it says of the code is current."""

import re
import runpy
import shlex
import subprocess
from pathlib import Path

import pytest

import pmlbench

ROOT = Path(__file__).parents[1]
PAGES = [
    ROOT / "README.md",
    *sorted(ROOT.glob("docs/*.md")),
    ROOT / "leaderboard" / "README.md",
    ROOT / "CONTRIBUTING.md",
]


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES[1:] if "sh" in dict(blocks(page)) or "python" in dict(blocks(page))],
    ids=lambda page: page.name,
)
def test_a_pages_examples_run(page, cli, program):
    """A block that opens with a file's name is saved under it. A `console` block needs data, and is not run."""
    for language, text in blocks(page):
        if named := re.match(r"# (\S+\.\w+)\n", text):
            Path(named[1]).write_text(text, encoding="utf-8")
        if language == "python" and "@pmlbench.register" not in text:
            runpy.run_path(named[1])
        for name, *arguments in map(shlex.split, text.splitlines() if language == "sh" else []):
            if name == "pmlbench":
                result = cli(*arguments)
                assert result.status == 0, result.err
            else:
                assert subprocess.run([program(name), *arguments], stdin=subprocess.DEVNULL).returncode == 0


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))

    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_method_cards_are_current():
    script = runpy.run_path(str(ROOT / "scripts" / "render_cards.py"))

    assert script["PAGE"].read_text(encoding="utf-8") == script["render"]()


def test_the_tables_of_results_are_what_the_records_give():
    script = runpy.run_path(str(ROOT / "scripts" / "check_claims.py"))

    for page in script["PAGES"]:
        assert page.read_text(encoding="utf-8") == script["render"](page)


def test_a_page_that_lost_a_tables_mark_is_refused(tmp_path):
    script = runpy.run_path(str(ROOT / "scripts" / "check_claims.py"))
    page = tmp_path / "page.md"
    page.write_text("| a table typed by hand |\n")
    script["PAGES"][page] = [script["leads"]]

    with pytest.raises(ValueError, match="lacks the line <!-- leads -->"):
        script["render"](page)


def test_the_citation_names_this_version():
    assert f"\nversion: {pmlbench.__version__}\n" in (ROOT / "CITATION.cff").read_text(encoding="utf-8")
