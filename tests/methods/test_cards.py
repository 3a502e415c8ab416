"""A card shows what a method declares, and the manual's page gathers the cards."""

import re
import runpy
from dataclasses import replace
from pathlib import Path

import pmlbench
from pmlbench.authoring.cards import card_page, overview


class Sample(pmlbench.Method):
    """Shrinks the candidates."""

    name = "sample"
    card = pmlbench.Card(
        title="SAM",
        citation="Author, 2020",
        link="https://example.org/a_b",
        bibtex="@misc{key, title = {```}}",
        year=2020,
        family="shallow",
        cost="n|d",
        checked="against *cvxpy*",
        differences=("It has no intercept.",),
        reconstruction=True,
    )
    early_trials = ({"strength": 10, "centred": False},)

    strength: float = 1.0
    centred: bool = True


class PublishedSample(Sample):
    """As its authors ran it."""

    name = "sample-published"
    card = replace(Sample.card, variant_of="sample", differences=(*Sample.card.differences, "It stops early."))
    authors_scaling = "min-max"

    strength = 10.0


def test_a_card_shows_each_field_as_text():
    lines = card_page(Sample).splitlines()

    assert set(lines) >= {
        "Author, 2020. <https://example.org/a_b>",
        "- Name in papers: SAM.",
        "- Year: 2020.",
        r"- Cost: n\|d.",
        r"- Checked: against \*cvxpy\*.",
        "- strength=10, centred=false",
    }
    assert lines[-3:] == ["``````bibtex", "@misc{key, title = {```}}", "``````"]


def test_a_link_that_is_no_web_address_stays_text(monkeypatch):
    monkeypatch.setattr(Sample, "card", pmlbench.Card(link="script>alert(1)</script"))

    assert r"script\>alert(1)\</script" in card_page(Sample).splitlines()


def test_a_variants_part_has_only_what_it_changes():
    part = card_page(Sample, [PublishedSample]).split("### sample-published\n\n")[1]

    assert part == "As its authors ran it.\n\nIt sets `strength` 10.0; `--scaling` min-max.\n\n- It stops early.\n"


def test_the_overview_has_a_line_for_each_method():
    sample, oracle = overview([Sample, type(pmlbench.create("pml-md"))]).splitlines()[2:]

    assert sample == (
        r"| [sample](#sample-reconstruction) | 2020 | shallow | tabular, frozen | n\|d | Against \*cvxpy\*. |"
    )
    assert "(unranked) | tabular, frozen, finetune |" in oracle


def test_the_page_opens_with_every_method_and_nests_each_variant():
    page = runpy.run_path(str(Path(__file__).parents[2] / "scripts" / "render_reference.py"))["render"]()["methods.md"]
    variant_of = {name: pmlbench.create(name).card.variant_of for name in pmlbench.list_methods()}

    table = page.split("\n\n")[1]
    cards = {card.split()[0]: card for card in page.split("\n## ")[1:]}

    assert re.findall(r"^\| \[(.+?)\]", table, re.MULTILINE) == [name for name in variant_of if not variant_of[name]]
    assert all(f"\n### {name}\n" in cards[method] for name, method in variant_of.items() if method)
