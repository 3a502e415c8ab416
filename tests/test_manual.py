"""The manual's examples run, and what it says of the code is current."""

import runpy
import shlex
import subprocess
from pathlib import Path

import pytest

import pmlbench

from manual_pages import blocks, broken_links, follow, shows

ROOT = Path(__file__).parents[1]
MANUAL = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]
FOLDERS = ("datasets", "docs", "leaderboard", "methods", "pmlbench", "scripts", "tests")
PAGES = sorted([*ROOT.glob("*.md"), *(page for folder in FOLDERS for page in (ROOT / folder).rglob("*.md"))])


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        ("0.1.0\nridge,  uniform:0.2: mAP 95.3 in 7.0 s\nRuns: 1 of 2, about 0:00:07 left\nmore\n2 done", True),
        ("0.1.0\nridge, uniform:0.2: mAP 94.9 in 0.4 s\n2 done", False),
        ("0.1.0\nridge, uniform:0.3: mAP 95.2 in 0.4 s\n2 done", False),
        ("0.2.0\nridge, uniform:0.2: mAP 95.2 in 0.4 s\n2 done", False),
        ("0.1.0\nridge, uniform:0.2: mAP 95.2 in 0.4 s\n2 done\nwarning", False),
    ],
)
def test_quoted_output_may_differ_only_in_times_and_rounding(printed, expected):
    assert shows("0.1.0\nridge, uniform:0.2: mAP 95.2 in 0.4 s\n...\n2 done", printed) == expected


@pytest.fixture
def shell(cli, program, monkeypatch):
    """Run one line of a page, and return what it printed."""

    def run(line):
        name, *arguments = shlex.split(line)
        if name == "cd":
            monkeypatch.chdir(*arguments)
            return ""
        if name == "pmlbench":
            status, out, err = cli(*arguments)
        else:
            finished = subprocess.run(
                [program(name), *arguments],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
            )
            status, out, err = finished.returncode, finished.stdout, finished.stderr
        assert status == 0, err + out
        assert "\n  warning " not in out  # `pmlbench check` passes an example with no warning
        return err + out

    return run


@pytest.mark.usefixtures("in_process")
@pytest.mark.parametrize(
    "page",
    [page for page in PAGES if page != ROOT / "README.md" and {"sh", "python"} & dict(blocks(page)).keys()],
    ids=lambda page: str(page.relative_to(ROOT)),
)
def test_a_pages_examples_run(page, shell):
    follow(page, shell)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_a_pages_links_lead_somewhere(page):
    assert broken_links(page) == []


def test_a_link_to_a_missing_file_or_heading_is_broken(tmp_path):
    (tmp_path / "other.md").write_text("# A cell's `--flag`\n\n## Twice\n\n## Twice\n\n```sh\n# comment\n```\n")
    good = ["other.md", "other.md#a-cells---flag", "other.md#twice-1", "#here", "https://example.org/#a"]
    bad = ["gone.md", "other.md#comment", "other.md#twice-2", "#there"]
    page = tmp_path / "page.md"
    page.write_text("# Here\n\n" + " ".join(f"[text]({target})" for target in good + bad))

    assert broken_links(page) == bad


@pytest.mark.parametrize("name", ["Task", "Batch", "Epoch"])
def test_the_manual_lists_every_field_that_a_hook_is_given(name):
    page, kind = (ROOT / "docs" / "adding-a-method.md").read_text(encoding="utf-8"), getattr(pmlbench, name)
    listed = page.split(f"**`{name}`**")[1].split("\n\n")[1]

    assert [key for key in {*vars(kind), *kind.__annotations__} if key[0] != "_" and f"`{key}" not in listed] == []


def test_the_manual_is_read_in_an_hour():
    assert sum(len(page.read_text(encoding="utf-8").split()) for page in MANUAL) <= 14_000


@pytest.mark.parametrize("name", ["check_claims.py", "write_findings.py"])
def test_the_tables_of_results_are_what_the_records_give(name):
    script = runpy.run_path(str(ROOT / "scripts" / name))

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


def test_the_figures_beside_other_papers_are_what_the_records_give():
    script = runpy.run_path(str(ROOT / "scripts" / "compare_with_papers.py"))

    assert script["PAGE"].read_text(encoding="utf-8") == script["render"]()
