"""Whether a table's leader is ahead by more than seed noise, in words."""

from collections.abc import Sequence
from dataclasses import dataclass

from pmlbench.report import statistics
from pmlbench.report.board import Column, Row, Table
from pmlbench.report.metrics import Metric
from pmlbench.report.standings import contenders
from pmlbench.report.text_table import fixed
from pmlbench.text import counted


@dataclass(frozen=True)
class Lead:
    row: Row
    words: str  # to stand beside its figure
    sentence: str


def lead_in(table: Table, column: Column, metric: Metric) -> Lead | None:
    """A lead is beyond seed noise only if it is so against every rival."""
    means = contenders(table, column, metric)
    if len(means) < 2:
        return None
    best, *rivals = sorted(means, key=means.__getitem__, reverse=metric.higher_is_better)
    outcomes = statistics.column_tests(table, [best], rivals, column, metric)[0][0].tolist()
    rival, outcome = next((pair for pair in zip(rivals, outcomes, strict=True) if pair[1] != "win"), (rivals[0], "win"))
    words = {"win": "beyond seed noise", "tie": "within seed noise"}.get(outcome, "not tested")
    margin = f"{fixed(abs(means[best] - means[rival]))} {'points' if metric.unit == '%' else metric.unit}"
    sentence = f"{best.title} has the best figure. Its lead of {margin} over {rival.title} is {words}"
    endings = {"win": ", and so is every other lead" * (len(rivals) > 1), "too few seeds": ", for too few seeds"}
    sentence += f"{endings.get(outcome, '')}."
    return Lead(best, words, sentence + _flattered(best, [column]))


def lead_over(table: Table, best: Row, second: Row, metric: Metric) -> str:
    """Compare the two best mean ranks in each of the table's settings."""
    counts = statistics.verdicts(table, best, second, metric)
    parts = {
        "win": "ahead beyond seed noise in",
        "tie": "within seed noise of it in",
        "loss": "behind beyond seed noise in",
        "too few seeds": "not tested, for too few seeds, in",
    }
    found = "; ".join(f"{words} {counts[outcome]}" for outcome, words in parts.items() if counts[outcome])
    sentence = (
        f"{best.title} has the best mean rank, and {second.title} is next. "
        f"Of {counted(len(table.columns), 'setting')}, {best.label} is {found}."
    )
    return sentence + _flattered(best, table.columns)


def _flattered(row: Row, columns: Sequence[Column]) -> str:
    met = [column.family in row.families_met for column in columns]
    return f" It was developed on {'' if all(met) else 'some of '}this data or its family, which flatters it." * any(
        met
    )
