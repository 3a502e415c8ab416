"""What the scripts that write the manual's tables share."""

import re
from functools import cache
from pathlib import Path

import pandas as pd
from scipy import stats

import pmlbench
from pmlbench.report.layout import published_figures

ROOT = Path(__file__).parents[1]
STUDIES = ROOT / "leaderboard" / "studies"


@cache
def runs(board: str, trials: str = "selected") -> pd.DataFrame:
    """Return a run for each seed: the selected trial, the first, or the best on the test set."""
    frame = pmlbench.load_results(ROOT / "leaderboard" / board, all_trials=trials != "selected")
    if trials == "best":
        return frame.loc[frame.groupby(["dataset", "method", "noise", "seed", "verdicts"])["map"].idxmax()]
    return frame[frame["trial"] == 0] if trials == "first" else frame


def in_the_paper(dataset: str) -> pd.DataFrame:
    """Return the PML-CD paper's Table 1 for a data set, with a row for each noise and a column for each method."""
    quoted = published_figures()
    return pd.DataFrame(quoted["map"][dataset], index=quoted["noise"])


def gap(ours: pd.Series, theirs: pd.Series) -> str:
    """Return the mean difference over seeds, ± half its 95% t interval."""
    differences = (ours - theirs).dropna().to_numpy()
    half = stats.t.ppf(0.975, len(differences) - 1) * stats.sem(differences)
    return f"{differences.mean():+.1f} ± {half:.1f}"


def table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---", *["---:"] * (len(headings) - 1)], *rows]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)


def filled(page: Path, tables: dict[str, str]) -> str:
    """Return the page with each table under the comment that has its name."""
    text = page.read_text(encoding="utf-8")
    for name, content in tables.items():
        # Without the empty line, the next paragraph would be a row of the table.
        text, count = re.subn(
            rf"(<!-- {name} -->\n\n)(\|.*\n)*\n*", lambda found, new=content: f"{found[1]}{new}\n", text
        )
        if not count:
            raise ValueError(f"{page} lacks the line <!-- {name} -->, followed by an empty one.")
    return text.rstrip("\n") + "\n"
