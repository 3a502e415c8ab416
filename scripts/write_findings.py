"""Rewrite the tables of docs/findings.md, and the README's table and plot, from the records under leaderboard/."""

from collections.abc import Callable
from pathlib import Path

import pandas as pd
from board_scores import OURS, by_family, by_set, interval, kind_of, leads, new_to, with_interval
from manual_tables import ROOT, filled, in_the_paper, runs, table
from matplotlib.figure import Figure

from pmlbench.report.intervals import rank_correlation
from pmlbench.report.plots.style import BLUE, GREY, VERMILION, styled, to_bytes

PLOT = ROOT / "docs" / "findings.svg"
BOARDS = {"real": "real noise", "images": "images", "classic": "classic tables"}
HEADLINE = [
    "ridge",
    "bce",
    "ml-decoder",
    "pml-ni",
    "pml-plr",
    "pml-cd",
    "pml-cd-linear",
    "pml-em",
    "pml-verdict",
    "ridge-clean",
]


def compared() -> list[str]:
    """Return the ranked methods, by their lead on real noise."""
    real, unranked = by_family("real"), {"prior", *runs("real").query("oracle")["method"]}
    return sorted((name for name in real if name not in unranked), key=lambda name: -leads(real, name).mean())


def lead(board: str, name: str, rival: str = "ridge") -> str:
    scores = by_family(board)
    return with_interval(leads(scores, name, rival)) if name in scores else "–"


def own_setting() -> str:
    quoted = in_the_paper("voc2007")
    rows = [
        [
            f"`{run.method}`",
            f"{100 * run.map:.1f}",
            f"{quoted[run.method][run.noise]:.1f}",
            f"{run.selected_epoch} of {run.selected_phase}",
        ]
        for run in runs("voc-paper").sort_values("method").itertuples()
    ]
    return table(["mAP", "ours", "the paper's", "selected epoch"], rows)


def pml_cds_lead() -> str:
    images, tuned = by_set("images"), runs("voc-finetune").query("track == 'finetune'")
    by_seed = 100 * tuned.pivot(index="seed", columns="method", values="map")
    rows = [
        [
            f"`{name}` − `{rival}`",
            *(f"{one:+z.1f}" for one in images[name] - images[rival]),
            with_interval(images[name] - images[rival]),
            *(lead(board, name, rival) for board in ("real", "classic")),
            ", ".join(f"{one:+z.1f}" for one in by_seed[name] - by_seed[rival]),
        ]
        for name, rival in [("pml-cd", "ml-decoder"), ("pml-cd", "bce"), ("pml-cd-linear", "bce")]
    ]
    sets = [f"`{name}`" for name in images.index]
    return table(["mAP", *sets, "all three", "real noise", "classic tables", "fine-tuned VOC, each seed"], rows)


def transfer() -> str:
    metrics, rows = ("confidence_ece", "weight_ece"), []
    for name in ("pml-cd", "pml-cd-linear"):
        images = [by_set("images", metric)[name] for metric in metrics]
        real = [new_to(by_family("real", metric), name)[name] for metric in metrics]
        changes = [with_interval(after - before) for before, after in (images, real)]
        rows.append([f"`{name}`", *map("{:.1f} / {:.1f}".format, *images), *changes])
    sets = [f"`{name}`" for name in by_set("images").index]
    return table(["ECE, confidences / weights", *sets, "change, all three", "change, real noise"], rows)


def leads_over_ridge() -> str:
    real = by_family("real")
    rows = [
        [
            f"`{name}`",
            kind_of(name),
            f"{(leads(real, name) > 0).sum()} of {len(leads(real, name))}",
            lead("real", name),
            f"{(real[name] - real['ridge']).mean():+z.1f}",
            lead("classic", name),
        ]
        for name in [*compared(), "ridge-clean"]
        if name != "ridge"
    ]
    rows[-1][1] = "ceiling"
    columns = ["new families ahead", "real noise", f"on all {len(real)}", "classic tables"]
    return table(["lead over `ridge`", "kind", *columns], rows)


def verdicts() -> str:
    study, rows = "studies/pml-verdict", []
    for budget in sorted(set(runs(study)["verdicts"])):
        where = f"noise == 'given' and verdicts == {budget}"
        scores, errors = (by_family(study, metric, where) for metric in ("map", "calibrated_ece"))
        every = scores["pml-verdict"] - scores["ridge"]
        ece = with_interval(errors["ridge"]).replace("+", "")
        rows.append([str(budget), with_interval(leads(scores, "pml-verdict")), with_interval(every), ece])
    return table(
        ["verdicts", "`pml-verdict` − `ridge`, new families", "all families", "calibrated ECE of `ridge`"], rows
    )


def backbones() -> str:
    older, newer = by_set("studies/backbones"), by_set("images", where="seed == 0", trials="first")
    gains = {"DINOv2-S − ResNet-50, for `ridge`": newer["ridge"] - older["ridge"]}
    for name in ("pml-cd-linear", "pml-em"):
        gains[f"`{name}` − `ridge`, on ResNet-50"] = older[name] - older["ridge"]
        gains[f"`{name}` − `ridge`, on DINOv2-S"] = newer[name] - newer["ridge"]
    rows = [[title, *(f"{one:+z.1f}" for one in gain), with_interval(gain)] for title, gain in gains.items()]
    return table(["mAP", *(f"`{name}`" for name in older.index), "all three"], rows)


def agreement() -> str:
    real = by_family("real")
    injected = {
        f"`{noise}`": by_family("classic", where=f"noise == '{noise}'") for noise in ("extra:2", "instance:0.4")
    }
    injected["`uniform`, on images"] = by_family("images")
    ranked = [name for name in compared() if kind_of(name) != "ours"]
    groups = {"all": ranked, "best": ranked[:-3]}  # the last three are far behind, which raises any correlation

    def over_families(scores: pd.DataFrame, names: list[str]) -> str:
        ranks = (one[names].rank(axis=1).to_numpy() for one in (scores, real))
        return "{:z.2f} ({:z.2f} to {:z.2f})".format(*rank_correlation(*ranks, paired=False))

    def on_one_set(name: str, names: list[str]) -> str:
        uniform, tagged = by_set("images").loc[name, names], by_set("real").loc[f"{name}-tagged", names]
        return f"{uniform.corr(tagged, method='spearman'):z.2f}"

    rows = [[title, *(over_families(one, names) for names in groups.values())] for title, one in injected.items()]
    rows += [
        [f"`uniform` and the tagger's, on `{name}`", *(on_one_set(name, names) for names in groups.values())]
        for name in ("voc2007", "coco-6k")
    ]
    return table(["real noise and", *(f"{title} {len(names)} methods" for title, names in groups.items())], rows)


def headline() -> str:
    boards = [by_family("real"), by_family("real", where="verdicts == 200"), by_family("images"), by_family("classic")]
    columns = [new_to(scores, *HEADLINE).mean() for scores in boards]
    notes = dict.fromkeys(OURS, ", ours") | {"ridge-clean": ", on the true labels"}
    rows = [
        [f"`{name}`{notes.get(name, '')}", *(f"{column[name]:.1f}" if name in column else "–" for column in columns)]
        for name in HEADLINE
    ]
    return table(["mAP", "real noise", "with 200 verdicts", "images", "classic tables"], rows)


def plot() -> bytes:
    names, colours = HEADLINE[1:-1], {"ours": VERMILION, "published": BLUE, "generic": GREY}
    with styled():
        drawing = Figure((7, 2.3), layout="constrained")
        for panel, (board, title) in zip(drawing.subplots(1, len(BOARDS), sharey=True), BOARDS.items(), strict=True):
            scores = by_family(board)
            for place, name in enumerate(names):
                if name not in scores:
                    continue
                lead, colour = leads(scores, name), colours[kind_of(name)]
                panel.plot(lead, [place] * len(lead), "|", color=colour, alpha=0.5)
                panel.plot(lead.mean(), place, "o", color=colour)
                if ends := interval(lead):
                    panel.hlines(place, *ends, color=colour)
            panel.axvline(0, color=GREY, linewidth=0.6)
            panel.set_title(title)
        panel.set(yticks=range(len(names)), yticklabels=names, ylim=(len(names) - 0.5, -0.5))
        drawing.supxlabel("lead over ridge in mAP: each family, their mean, and its 95% interval", fontsize="medium")
        return to_bytes(drawing, "svg")


PAGES: dict[Path, list[Callable[[], str]]] = {
    ROOT / "docs" / "findings.md": [
        own_setting,
        pml_cds_lead,
        transfer,
        leads_over_ridge,
        verdicts,
        backbones,
        agreement,
    ],
    ROOT / "README.md": [headline],
}


def render(page: Path) -> str:
    return filled(page, {make.__name__: make() for make in PAGES[page]})


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(render(page), encoding="utf-8")
    PLOT.write_bytes(plot())
