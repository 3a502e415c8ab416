"""The boards' scores by family of data sets, and the leads between methods that the findings quote."""

from functools import cache

import pandas as pd
from manual_tables import runs

from pmlbench.registry import methods
from pmlbench.report.families import family_of
from pmlbench.report.intervals import mean_interval
from pmlbench.report.overall import LEAST_FAMILIES

OURS = ("pml-em", "pml-em2", "pml-verdict")
# These take the candidates for the truth.
GENERIC = ("ridge", "bce", "asl", "ml-decoder", "kernel-ridge", "extra-trees", "ml-knn")


def kind_of(name: str) -> str:
    return "ours" if name in OURS else "generic" if name in GENERIC else "published"


def by_set(board: str, metric: str = "map", where: str = "verdicts == 0", trials: str = "selected") -> pd.DataFrame:
    """Return percentages, with a row for each data set and a column for each method that has them all."""
    frame = runs(board, trials).query(where)
    return 100 * frame.groupby(["dataset", "method"])[metric].mean().unstack().dropna(axis=1)


def by_family(board: str, metric: str = "map", where: str = "verdicts == 0") -> pd.DataFrame:
    return by_set(board, metric, where).groupby(family_of).mean()


@cache
def _families_met(name: str) -> set[str]:
    return {*map(family_of, methods.get(name).card.developed_on)}


def new_to(scores: pd.DataFrame, *names: str) -> pd.DataFrame:
    """Return the families that none of these methods was developed on."""
    return scores.drop(index=[family for name in names for family in _families_met(name)], errors="ignore")


def leads(scores: pd.DataFrame, name: str, rival: str = "ridge") -> pd.Series:
    """Return the difference on each family that is new to both methods."""
    fair = new_to(scores, name, rival)
    return fair[name] - fair[rival]


def interval(values: pd.Series) -> tuple[float, float] | None:
    return mean_interval(values.to_numpy()) if len(values) >= LEAST_FAMILIES else None


def with_interval(differences: pd.Series) -> str:
    ends = interval(differences)
    return f"{differences.mean():+z.1f}" + (" ({:+z.1f} to {:+z.1f})".format(*ends) if ends else "")
