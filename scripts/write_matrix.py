"""Write docs/reference/speed.md from the benchmark matrix's results.

scripts/tox -e bench -- -k test_matrix --benchmark-json matrix.json
python scripts/write_matrix.py matrix.json
"""

import json
import sys
from collections import defaultdict
from pathlib import Path
from typing import Any

from manual_tables import ROOT, filled, table

PAGE = ROOT / "docs" / "reference" / "speed.md"
KINDS, SIZES = ("table", "texts", "images"), ("rows", "features", "labels")


def cells(result: dict[str, Any]) -> list[str]:
    """A figure that misses its target is bold."""
    found = result["extra_info"]

    def shown(text: str, missed: bool) -> str:
        return f"**{text}**" if missed else text

    growth = [
        "declines" if found[size] is None else shown(f"{found[size]:.1f}", found[size] > found["limits"][size])
        for size in SIZES
    ]
    return [shown(f"{result['stats']['min']:.2f} s", found["ratio"] < found["target"]), " / ".join(growth)]


def main(path: Path) -> None:
    rows: dict[str, dict[str, list[str]]] = defaultdict(dict)
    for result in json.loads(path.read_text(encoding="utf-8"))["benchmarks"]:
        if "subject" in (found := result["extra_info"]):
            rows[found["subject"]][found["kind"]] = cells(result)
    headings = [heading for kind in KINDS for heading in (kind, "10×")]
    lines = {name: [f"`{name}`", *(cell for kind in KINDS for cell in row[kind])] for name, row in rows.items()}
    tables = {
        title: table([title, *headings], [line for name, line in lines.items() if name.startswith("pmlbench") == is_it])
        for title, is_it in (("method", False), ("command", True))
    }
    PAGE.write_text(filled(PAGE, tables), encoding="utf-8")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
