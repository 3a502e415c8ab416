"""Rewrite the tables of the study `field`: the figures of its board, beside those that papers quote."""

import pandas as pd
from manual_tables import STUDIES, filled, runs, table

PAGE, QUOTED = STUDIES / "field" / "README.md", STUDIES / "field" / "quoted.csv"
LARGE_GAP = 3  # points; such a figure is in bold, and the page explains it


def beside_quoted(ours: pd.Series, quoted: pd.DataFrame) -> str:
    """Return a row for each setting, and "ours / quoted" for each method."""
    cells = {}
    for row in quoted.itertuples():
        figure = ours.get((row.dataset, row.noise, row.method))
        text = "not run" if figure is None else f"{figure:.1f}"
        text = f"**{text}**" if figure is not None and abs(figure - row.percent) > LARGE_GAP else text
        cells[f"{row.dataset}, `{row.noise}`", row.method] = f"{text} / {row.percent:.1f}"
    settings, methods = (list(dict.fromkeys(key[part] for key in cells)) for part in (0, 1))
    rows = [[setting, *(cells.get((setting, method), "") for method in methods)] for setting in settings]
    return table(["setting", *(f"`{method}`" for method in methods)], rows)


def defaults_beside_published(ours: pd.Series) -> str:
    pairs = ours.unstack()[["pml-ni", "pml-ni-published"]].dropna()
    pairs["lead"] = pairs["pml-ni"] - pairs["pml-ni-published"]
    rows = [
        [str(name), str(len(part)), *(f"{value:.1f}" for value in part.mean().iloc[:2]), f"{part['lead'].min():+.1f}"]
        for name, part in pairs.groupby("dataset")
    ]
    return table(["data", "settings", "`pml-ni`", "`pml-ni-published`", "least difference"], rows)


def render() -> str:
    ours = 100 * runs("studies/field").groupby(["dataset", "noise", "method"])["instance_ap"].mean()
    tables = {str(source): beside_quoted(ours, quoted) for source, quoted in pd.read_csv(QUOTED).groupby("source")}
    return filled(PAGE, tables | {"pml-ni-published": defaults_beside_published(ours)})


if __name__ == "__main__":
    PAGE.write_text(render(), encoding="utf-8")
