"""Following a page of the manual as a reader would."""

import re
import runpy
from collections import Counter
from pathlib import Path

FIGURE = re.compile(r"(?<![\w:.])\d+\.\d+(?!\.?\d)")  # not a version, and not the rate in uniform:0.2
TIMING = re.compile(r" in [\d.]+ s$|^.*, about [\d:]+ left$", re.MULTILINE)


def blocks(page):
    return re.findall(r"^```(\w+)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def prose(page):
    return re.sub(r"^(```+).*?^\1$", "", page.read_text(encoding="utf-8"), flags=re.MULTILINE | re.DOTALL)


def anchors(page):
    """Name the headings as GitHub does, where a repeated one gets a number."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    names = Counter(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)
    return {f"{name}-{number}" if number else name for name, count in names.items() for number in range(count)}


def broken_links(page):
    broken = []
    for link in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and target.suffix == ".md" and anchor not in anchors(target)):
            broken.append(link)
    return broken


def words_of(output):
    """Leave out what depends on the machine's speed, and the widths of columns."""
    return " ".join(TIMING.sub("", output).split())


def shows(quoted, printed):
    """Whether a page quotes this output. `...` stands for any text, and a figure's last digit may differ by 2."""
    quoted = words_of(quoted)
    pattern = "".join(
        r"(\d+\.\d+)" if FIGURE.fullmatch(part) else ".*?" if part == "..." else re.escape(part)
        for part in re.split(rf" ?(\.\.\.) ?|({FIGURE.pattern})", quoted)
        if part
    )
    found = re.fullmatch(pattern, words_of(printed))
    return bool(found) and all(
        abs(float(theirs) - float(ours)) < 2.5 / 10 ** len(ours.partition(".")[2])
        for ours, theirs in zip(FIGURE.findall(quoted), found.groups(), strict=True)
    )


def follow(page, shell):
    """Run a page's blocks, each line of `sh` through `shell`.

    A block that opens with a file's name is saved under it. A `console` block needs data, and is not run.
    A `text` block that follows an `sh` block quotes its output.
    """
    printed = None
    for language, text in blocks(page):
        if named := re.match(r"# (\S+\.\w+)\n", text):
            Path(named[1]).write_text(text, encoding="utf-8")
        if language == "python" and "@pmlbench.register" not in text:
            runpy.run_path(named[1])
        if language == "text" and printed is not None:
            assert shows(text, printed), f"{page.name} quotes:\n{text}\nbut the commands printed:\n{printed}"
        printed = "".join(map(shell, text.splitlines())) if language == "sh" else None
