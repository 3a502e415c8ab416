"""Rewrite the manual's tables of results from the records under leaderboard/."""

import tomllib
from collections.abc import Callable
from pathlib import Path

import pandas as pd
from manual_tables import ROOT, STUDIES, filled, gap, runs, table

import pmlbench

RATES = ["uniform:0.2", "uniform:0.4", "uniform:0.6", "uniform:0.8"]
HIGH = RATES[-1]


def by_seed(frame: pd.DataFrame, method: str, noise: str = HIGH, metric: str = "map") -> pd.Series:
    return 100 * frame[(frame["method"] == method) & (frame["noise"] == noise)].set_index("seed")[metric]


def beside_the_paper() -> str:
    quoted = tomllib.loads((ROOT / "pmlbench" / "report" / "published.toml").read_text(encoding="utf-8"))
    ours = runs("voc-frozen")
    rows = [
        [
            f"`{name}`",
            *(f"{by_seed(ours, name, rate).mean():.1f} ({x:.1f})" for rate, x in zip(RATES, figures, strict=True)),
        ]
        for name, figures in quoted["map"]["voc2007"].items()
    ]
    return table(["ours (the paper's)", *(rate[-3:] for rate in RATES)], rows)


def leads() -> str:
    ours = runs("voc-frozen")
    in_its_paper = ["bce", "asl", "ml-decoder", "ll-r", "cdcr", "unm", "pml-ni", "pml-lrs", "plain"]
    others = ["ridge", "kernel-ridge", "propml", "cones", "upml", "pml-plr", "pml-em2", "pml-em"]
    rows = [
        [f"`{name}`", *(gap(by_seed(ours, head), by_seed(ours, name)) for head in ("pml-cd", "pml-cd-linear"))]
        for name in in_its_paper + others
    ]
    return table(["lead at 0.8 over", "`pml-cd`", "`pml-cd-linear`"], rows)


def parts() -> str:
    ours = runs("studies/voc-ablations")
    pairs = {
        "the decoder head, under BCE": ("bce-decoder", "bce"),
        "the decoder head and prototypes, under PML-CD": ("pml-cd", "pml-cd-linear"),
        "the calibrator, with the linear head": ("pml-cd-linear", "bce"),
        "the calibrator, with the decoder": ("pml-cd-no-prototypes", "bce-decoder"),
        "prototypes in the second phase": ("pml-cd", "pml-cd-no-prototypes"),
        "prototypes in both phases": ("pml-cd-early-prototypes", "pml-cd-no-prototypes"),
    }
    rows = [[part, f"`{a}` − `{b}`", gap(by_seed(ours, a), by_seed(ours, b))] for part, (a, b) in pairs.items()]
    return table(["part", "measured as", "mAP"], rows)


def weighting() -> str:
    ours, rows = runs("studies/voc-ablations"), []
    for policy in ("hard", "soft", "identity", "calibrator", "histogram", "optimal"):
        names = [f"{head}-{policy}".removesuffix("-calibrator") for head in ("pml-cd-linear", "pml-cd")]
        figures = [by_seed(ours, name, metric=key) for name in names for key in ("weight_ece", "map")]
        rows.append([policy, *(f"{one.mean():.1f} ± {one.std():.1f}" for one in figures)])
    return table(["weighting", "linear: weight ECE", "mAP", "decoder: weight ECE", "mAP"], rows)


def transfer() -> str:
    rows = []
    for dataset, ours in runs("studies/calibrator-transfer").groupby("dataset"):
        noise = "given" if "given" in set(ours["noise"]) else RATES[1]
        row, folds = [str(dataset)], None if ours["folds"].hasnans else int(ours["folds"].max())
        for name in ("pml-cd-linear", "pml-cd"):
            weights, confidences = (by_seed(ours, name, noise, key) for key in ("weight_ece", "confidence_ece"))
            row += [f"{weights.mean():.1f}", gap(weights, confidences, folds)]
        rows.append([*row, gap(by_seed(ours, "pml-cd-linear", noise), by_seed(ours, "bce", noise), folds)])
    headings = ["linear: weight ECE", "− confidences'", "decoder: weight ECE", "− confidences'", "linear: mAP − `bce`"]
    return table(["data", *headings], sorted(rows, key=lambda row: row[0].lower()))


def tuning() -> str:
    tuned, first = runs("voc-frozen"), runs("voc-frozen", "first")
    rows = [
        [
            f"`{name}`",
            gap(by_seed(tuned, name), by_seed(first, name)),
            *(gap(by_seed(tuned, name, rate), by_seed(tuned, "bce", rate)) for rate in (RATES[0], HIGH)),
        ]
        for name in ("ridge", "pml-ni", "pml-lrs", "plain")
    ]
    return table(["method", "three trials − defaults, at 0.8", "lead over `bce` at 0.2", "at 0.8"], rows)


def selection() -> str:
    peeking, fair = runs("studies/voc-selection"), runs("voc-frozen")
    first, best = runs("voc-frozen", "first"), runs("voc-frozen", "best")
    rows = [
        [f"`{name}`", gap(by_seed(peeking, name), by_seed(first, name)), gap(by_seed(best, name), by_seed(fair, name))]
        for name in peeking["method"].unique()
    ]
    return table(["gain at 0.8", "all rows, and the epoch by the test set", "the trial by the test set"], rows)


def places(method: str) -> pd.DataFrame:
    """Return a method's place in each setting of `classic`, with its lead over the best of the others."""
    ranked = runs("classic").query("not oracle and method != 'prior'")
    means = 100 * ranked.groupby(["dataset", "noise", "method"])["map"].mean().unstack()
    margins = means[method] - means.drop(columns=method).max(axis=1)
    ranks = means.rank(axis=1, ascending=False)[method]
    return (ranks.map("{:g}".format) + margins.map(" ({:+.1f})".format)).unstack()


def pml_em_on_tables() -> str:
    cells = places("pml-em")
    eces = 100 * runs("classic").query("method == 'pml-em'").pivot_table("ece", "dataset", "noise")
    rows = [[name, *cells.loc[name], *(f"{x:.1f}" for x in eces.loc[name])] for name in cells.index]
    return table(["data", *(f"`{noise}`" for noise in cells), *(f"ECE, `{noise}`" for noise in eces)], rows)


def pml_em2_on_real_noise() -> str:
    means = 100 * runs("real").groupby(["dataset", "method"])["map"].mean().unstack()
    shown, seen = ["ridge", "pml-em", "pml-em2", "ridge-clean"], pmlbench.create("pml-em2").card.developed_on
    closed = 100 * (means["pml-em2"] - means["ridge"]) / (means["ridge-clean"] - means["ridge"])
    rows = [
        [f"`{name}`" + r" \*" * (name in seen), *(f"{x:.1f}" for x in means.loc[name, shown]), f"{closed[name]:.0f}%"]
        for name in sorted(means.index, key=lambda name: name not in seen)
    ]
    last = ["mean", *(f"{x:.1f}" for x in means[shown].mean()), f"{closed.mean():.0f}%"]
    return table(["data", *(f"`{name}`" for name in shown), "gap closed"], [*rows, last])


def pml_em2_on_classic_sets() -> str:
    cells = places("pml-em2")
    return table(["data", *(f"`{noise}`" for noise in cells)], [[name, *cells.loc[name]] for name in cells.index])


PAGES: dict[Path, list[Callable[[], str]]] = {
    STUDIES / "reproduction" / "README.md": [beside_the_paper, leads, parts, weighting, transfer, tuning, selection],
    STUDIES / "pml-em" / "README.md": [pml_em_on_tables],
    STUDIES / "pml-em2" / "README.md": [pml_em2_on_real_noise, pml_em2_on_classic_sets],
}


def render(page: Path) -> str:
    return filled(page, {make.__name__: make() for make in PAGES[page]})


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(render(page), encoding="utf-8")
