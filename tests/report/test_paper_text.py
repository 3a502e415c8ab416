"""What a section says and shows: whose results they are, which rivals it picks, and the table of the image papers."""

import re
import shutil
from pathlib import Path

import pytest

import pmlbench
from pmlbench.data.sources import sources
from pmlbench.registry import methods
from pmlbench.store import joined
from pmlbench.store.folder import Store
from pmlbench.store.record import MethodCard

from builders import changed, record, seeds, stored, with_origin

PROJECTS_VOICE = re.compile(r"\b(ours?|we|this project)\b", re.IGNORECASE)


def text(name):
    return Path("paper", name).read_text()


def body(name):
    """Return a LaTeX table's lines of cells, without bold type, spacing and footnotes."""
    lines = [line.partition(r" \\")[0] for line in text(name).splitlines() if r" \\" in line]
    noise = r"\\(phantom{.*?}|textsuperscript{.*?}|textbf|multicolumn{\d+}{c}|addlinespace\[2pt\])|[{}$]"
    return [re.sub(noise, "", line).split(" & ") for line in lines]


def join(runs, title="Classic sets"):
    joined.remember(Store("runs"), "classic", runs, f'title = "{title}"'.encode())


@pytest.mark.parametrize("command", ["leaderboard --no-plots", "paper", "compare mine rival"])
def test_a_report_uses_the_joined_board_unasked_where_it_matches(cli, command):
    stored(seeds("mine", [70, 72], from_plugin=True))
    join([*seeds("rival", [61.5, 61.5]), *seeds("elsewhere", [50, 51], dataset="other")])

    result = cli(*command.split())

    written = result.out + "".join(path.read_text() for path in Path().glob("[bp]*/*.tex"))
    assert (result.status, "rival" in written, "elsewhere" in written) == (0, True, False)


def test_a_board_that_is_named_replaces_the_joined_one_and_may_be_an_archive(cli):
    stored(seeds("mine", [70, 72]))
    join(seeds("joined", [60, 61]))
    Store("other").bundle(seeds("named", [60, 61]))

    pmlbench.paper(join=shutil.make_archive("theirs", "zip", "other"), metric="map")

    assert body("table-map.tex")[0][2:] == ["mine", "named"]
    assert "leaderboard “theirs”" in text("experiments.tex")


def test_a_joined_board_that_matches_no_finished_run_is_no_error(cli):
    stored(seeds("mine", [70, 72]))
    join(seeds("rival", [50, 51], dataset="other"))

    assert cli("paper").status == 0
    assert "leaderboard" not in text("experiments.tex")


def test_the_text_says_who_ran_what_and_keeps_two_machines_apart():
    alike = {"environment": {"device": "cpu", "threads": 1, "processor": "Z80"}}
    stored([*seeds("mine", [70, 72], from_plugin=True, **alike), *seeds("rerun", [40, 42], **alike)])
    join([run for name in ("rival", "rerun", "hidden") for run in seeds(name, [60, 62], **alike)])

    pmlbench.paper(metric="map", method="mine,rerun,rival")

    sentence = "We ran our method and rerun; all other results are taken from the pmlbench leaderboard “Classic sets”."
    assert sentence in text("experiments.tex")
    assert sentence in text("table-map.tex")
    assert "We leave out 1 further method" in text("experiments.tex")
    assert body("table-time.tex")[1:] == [
        ["Machine 1", "Ours", "71"],
        ["", "rerun", "41"],
        ["Machine 2", "rival", "61"],
    ]
    assert "Z80 with 1 thread, for the leaderboard “Classic sets”" in text("table-time.tex")


def test_no_built_in_card_or_data_set_speaks_for_the_author():
    def card(name):
        method = methods.get(name)
        return MethodCard(**vars(method.card), footnotes=method().footnotes())

    runs = [record(name, 70, card=card(name)) for name in pmlbench.list_methods()]
    runs += [with_origin(record("ridge", 70, dataset=name), f"--dataset={name}") for name in sources.names()]
    Store("runs").bundle(runs)

    pmlbench.paper(metric="map")

    assert not PROJECTS_VOICE.search(
        re.sub(r"\b[Ww]e (use|compare|rank|report|also|show)", "", text("experiments.tex"))
    )
    for path in [*Path("paper").glob("table-*"), Path("paper/references.bib")]:
        assert not PROJECTS_VOICE.search(path.read_text())
    assert r"pml-em~\cite{pmlbench" in text("experiments.tex") + text("appendix.tex")
    assert "@misc{pmlbench," in text("references.bib")


def test_raw_ece_is_not_called_calibrated_and_a_users_split_is_not_official():
    stored(seeds("mine", [70, 72], metrics={"calibrated_ece": 0.01}))

    pmlbench.paper(metric="ece")

    assert ["alibrat" in text(f"table-{key}.tex") for key in ("ece", "calibrated-ece")] == [False, True]
    assert "official" not in text("experiments.tex")


FIELD = {  # each rival's family, and its mAP in two settings
    **{f"a{place}": ("a", [90 - place, 90 - place]) for place in range(1, 6)},
    "b1": ("b", [70, 70]),
    "b2": ("b", [60, 60]),
    "uneven": ("b", [95, 10]),
    "lone": ("", [20, 20]),
}


def field_and(mine):
    rows = FIELD | {"mine": ("a", [mine, mine]), "prior": ("", [5, 5])}
    return [
        record(name, percent, noise=f"extra:{level}", card=MethodCard(family=family, reference=name == "prior"))
        for name, (family, percents) in rows.items()
        for level, percent in enumerate(percents)
    ]


@pytest.mark.parametrize(("mine", "rank"), [(1, "10.00"), (92, "1.50"), (99, "1.00")])
def test_the_main_rivals_do_not_depend_on_the_authors_results_and_hide_no_better_one(mine, rank):
    stored(field_and(mine))

    pmlbench.paper(ours="mine", metric="map", percent=True)

    columns = {column[0]: column[1:] for column in zip(*body("table-map.tex"), strict=True)}
    # Among rivals, the mean ranks are 1.5, 2.5 and 3.5 for a1 to a3, 5 for uneven, and 6.5 for b1.
    assert [*columns][2:] == ["Ours", "a1", "a2", "a3", "uneven", "lone", "Best other", "prior"]
    assert columns["Best other"][:2] == ("86.0", "86.0")
    assert columns["Ours"][2] == rank
    assert "the best 3 and the best of each family" in text("experiments.tex")
    assert {cell for line in body("table-map-all.tex") for cell in line} >= FIELD.keys()
    assert ["table-map-all" in text(f"{name}.tex") for name in ("experiments", "appendix")] == [False, True]


def test_an_omitted_rival_that_wins_a_setting_takes_the_bold_type():
    stored(
        [
            *field_and(80),
            record("b2", 99, noise="extra:2", card=MethodCard(family="b")),
            record("mine", 98, noise="extra:2"),
        ]
    )

    pmlbench.paper(ours="mine", metric="map", percent=True)

    assert "b2" not in text("table-map.tex")
    assert [r"\textbf{" + figure in text("table-map.tex") for figure in ("99.0", "98.0")] == [True, False]


def test_all_rivals_can_stand_in_the_main_text(cli):
    stored(field_and(80))

    cli("paper", "--ours", "mine", "--all-rivals")

    assert {cell for line in body("table-map.tex") for cell in line} >= FIELD.keys()
    assert not Path("paper/table-map-all.tex").exists()


def on_images(backbone, figures, **protocol):
    runs = [
        record(name, percent - 10 * level, noise=f"uniform:0.{2 + 2 * level}", dataset="pets")
        for name, percent in figures.items()
        for level in range(2)
    ]
    fields = {"track": "frozen", "backbone": backbone, "weights": backbone, "image_size": 224, "scaling": None}
    return [changed(run, "protocol", **fields | protocol) for run in runs]


def test_images_have_methods_as_rows_under_data_sets_backbones_and_noise():
    stored([*on_images("resnet50.a1_in1k", {"mine": 80, "bce": 70}), *on_images("vit", {"mine": 85, "bce": 90})])

    pmlbench.paper(ours="mine", name={"vit": "ViT-S"})

    assert body("table-map.tex") == [
        ["", "pets", ""],
        ["", "ResNet-50", "ViT-S", ""],
        ["Method", *[r"\rho = 0.2", r"\rho = 0.4"] * 2, "Mean rank"],
        ["Ours", "80.0", "70.0", "85.0", "75.0", "1.50"],
        ["bce", "70.0", "60.0", "90.0", "80.0", "1.50"],
    ]
    assert r"\cmidrule(lr){2-3}\cmidrule(lr){4-5}" in text("table-map.tex")
    assert "subsection" not in text("experiments.tex")


def test_other_protocols_get_headings_in_words_and_every_table_names_its_verdicts():
    figures = {"mine": 80, "bce": 70}
    stored(
        [
            run
            for more in ({}, {"verdicts": 200}, {"track": "finetune"})
            for run in on_images("resnet18", figures, **more)
        ]
    )

    pmlbench.paper(ours="mine")

    assert re.findall(r"subsection{(.*)}", text("experiments.tex")) == [
        "Fine-tuned ResNet-18, with no verdicts",
        "Frozen ResNet-18, with no verdicts",
        "Frozen ResNet-18, with 200 verdicts",
    ]
    naming = {path.stem for path in Path("paper").glob("table-*") if "200 verdicts" in path.read_text()}
    assert naming == {path.stem for path in Path("paper").glob("table-3-*")} == {"table-3-map", "table-3-time"}


def test_the_default_backbone_has_its_name_in_words():
    stored(on_images("vit_small_patch14_dinov2.lvd142m", {"mine": 80, "bce": 70}, pooling="both"))

    pmlbench.paper(ours="mine")

    assert re.search(r"features from DINOv2-S \(.*pooled as the class token beside", text("experiments.tex"))
