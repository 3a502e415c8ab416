"""A board's page, in a browser and from a file."""

import csv
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright
from scipy import stats

from pmlbench.report import layout, statistics
from pmlbench.report.board import tabulate_runs
from pmlbench.report.commands import command
from pmlbench.report.metrics import METRICS
from pmlbench.report.render import Rendering, write_board
from pmlbench.store.record import MethodCard

from builders import HOSTILE, NAMES, changed, failure, seeds, study

RUNS = study(["ridge-clean", "a", "b", "c", "d", "e", "ridge"], [f"set{index}" for index in range(7)])
CEILING = MethodCard(reference=True, family="shallow")
RUNS = [run.model_copy(update={"card": CEILING}) if run.spec.variant.name == "ridge-clean" else run for run in RUNS]
RUNS += [changed(run, "variant", settings={"lr": 0.1}, searched={"lr": "0 to 1"}) for run in study("z", ["set0"])]


@pytest.fixture(scope="module")
def boards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    write_board(RUNS, folder / "plain", Rendering(plots=False))
    partial = [run for run in RUNS if run.spec.variant.name != "ridge-clean" or run.spec.problem.dataset == "set0"]
    write_board(partial, folder / "partial", Rendering(plots=False, plain_t_test=True))
    names = [*NAMES, "</script><b>"]
    odd = [run for index, name in enumerate(names) for run in seeds(name, [80 - index] * 2, dataset=HOSTILE)]
    write_board([*odd, failure("big", dataset=HOSTILE, cause="too wide", declined=True)], folder / "odd", Rendering())
    return folder


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def visit(browser, boards):
    page, trouble = browser.new_page(offline=True, permissions=["clipboard-read", "clipboard-write"]), []
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("requestfailed", lambda request: trouble.append(request.url))

    def open_board(name="plain", view=""):
        page.goto(f"{(boards / name / 'index.html').as_uri()}#{view}")
        return page

    yield open_board
    page.close()
    assert trouble == []


def shown(page, part):
    """Return the table's rows by their first cell, without footnote marks."""
    script = "rows => rows.map(row => [...row.cells].map(cell => cell.firstChild.textContent))"
    return {name: rest for name, *rest in page.locator(f"#{part} tbody tr").evaluate_all(script)}


def written(table):
    return {row[0].text: [cell.text for cell in row[1:]] for row in table.rows}


def choose(page, label, value):
    with page.expect_navigation():
        page.get_by_label(label, exact=True).select_option(value)
    page.evaluate("new Promise(requestAnimationFrame)")


@pytest.mark.parametrize(
    ("choices", "keeps"),
    [
        ({}, lambda run: True),
        ({"Data set": "set2"}, lambda run: run.spec.problem.dataset == "set2"),
        ({"Noise": "extra:2", "Metric": "ranking_loss"}, lambda run: run.spec.problem.noise == "extra:2"),
        ({"Family": "deep", "Metric": "ece"}, lambda run: run.card.family.startswith("deep")),
    ],
)
def test_a_filtered_view_has_the_ranks_and_tests_of_a_board_of_those_runs_alone(visit, choices, keeps):
    (table,), metric = tabulate_runs([*filter(keeps, RUNS)]), METRICS[choices.get("Metric", "map")]
    page = visit()

    for label, value in choices.items():
        choose(page, label, value)

    figures, tests = shown(page, "results"), shown(page, "tests")
    expected = written(layout.ranking_table(table, metric))
    count = len(table.columns)
    assert {name: [cells[0], *cells[-count:]] for name, cells in figures.items()} == {
        name: [cells[-1], *cells[:count]] for name, cells in expected.items()
    }
    ranks = [float(cells[0]) for cells in figures.values() if cells[0] != "none"]
    assert ranks == sorted(ranks)
    assert page.locator(".chart").first.locator("> :nth-child(3n)").all_inner_texts() == [f"{x:.2f}" for x in ranks]
    reference = layout.tests_table(table, metric, None)
    expect(page.locator("#tests h2")).to_have_text(reference.title)
    expect(page.locator("#tests")).to_contain_text("Nadeau and Bengio's correction")
    assert {name: [tally, number(p)] for name, (tally, p) in tests.items()} == {
        name: [tally, number(p)] for name, (tally, p) in written(reference).items()
    }
    if "Family" not in choices and count > 2:
        assert {name: cells[1] for name, cells in figures.items()} == {name: x[-2] for name, x in expected.items()}


def test_the_plain_t_test_reaches_the_page(visit):
    (table,) = tabulate_runs(RUNS, plain_t_test=True)
    page = visit("partial", "against=a")

    plain = {name: cells[0] for name, cells in shown(page, "tests").items()}

    expect(page.locator("#tests")).to_contain_text("not corrected")
    assert plain["b"] == written(layout.tests_table(table, METRICS["map"], "a"))["b"][0]
    assert plain["b"] != shown(visit(view="against=a"), "tests")["b"][0]


@pytest.mark.parametrize(("view", "words"), [("", "in 2 of 14 settings"), ("noise=extra:1", "in 1 of 7 settings")])
def test_the_gap_closed_counts_the_settings_of_the_view(visit, view, words):
    expect(visit("partial", view).get_by_role("button", name="Gap closed")).to_contain_text(words)


def number(text):
    return pytest.approx(float(text), rel=0.06) if text[0].isdigit() else text


def test_the_scripts_tests_give_the_p_values_of_pythons(visit):
    page, differences = visit(), [1, -2, 2, 3, 0, 5, 5, -0.5, 7]
    ranks = [[1, 2, 3], [1.5, 1.5, 3], [2, 1, 3], [1, 3, 2], [1, 2, 3], [2, 2, 2]]

    assert page.evaluate("signedRankTest", differences) == pytest.approx(statistics.signed_rank_test(differences))
    assert page.evaluate("ranksOf", [33.3333, 50, 100 / 3, 33.334]) == [1.5, 4, 1.5, 3]  # as a page rounds its seeds
    assert page.evaluate("signedRankTest", [1, 2, 3, -0.0001]) == 0.25
    assert page.evaluate("holm", [0.04, 0.01, 0.03, 0.9]) == pytest.approx([0.09, 0.04, 0.09, 0.9])
    assert page.evaluate("friedmanTest", ranks) == pytest.approx(stats.friedmanchisquare(*zip(*ranks, strict=True))[1])
    assert page.evaluate("chiSquareTail(400, 129)") == pytest.approx(stats.chi2.sf(400, 129), rel=1e-5, abs=0)


def test_back_returns_to_the_same_view_after_a_choice_and_after_a_plot(visit):
    page = visit("odd")
    choose(page, "Metric", "ece")
    before, address = shown(page, "results"), page.url

    with page.expect_navigation():
        page.locator("figure:visible img").first.click()
    page.go_back()

    expect(page.get_by_label("Metric")).to_have_value("ece")
    assert (list(shown(page, "results").items()), page.url) == (list(before.items()), address)
    page.go_back()
    expect(page.get_by_label("Metric")).to_have_value("map")
    expect(page.locator("#results h2")).to_have_text("mAP")
    assert list(shown(page, "results")) == [*NAMES, "</script><b>", "big"]


def test_sorting_puts_the_best_first_and_takes_numbers_as_numbers(visit):
    page = visit("partial", "metric=ranking_loss&against=a")

    page.locator("#results thead button").nth(4).click()
    expect(page.locator("#results th[aria-sort]")).to_have_attribute("aria-sort", "ascending")
    page.get_by_role("button", name="Win/tie/loss").click()
    expect(page.locator("#tests th[aria-sort]")).to_have_attribute("aria-sort", "descending")

    losses = [float(cells[3].split()[0]) for cells in shown(page, "results").values()]
    wins = [tally.split("/")[0] for tally, _ in shown(page, "tests").values()]
    assert losses == sorted(losses)
    assert wins == sorted(wins, key=int, reverse=True) != sorted(wins, reverse=True)


def test_by_keyboard_a_cell_opens_beside_the_table_with_its_metric_and_a_command_to_copy(visit):
    page = visit(view="metric=macro_f1&dataset=set0")
    assert page.locator("a:visible, select:visible, button:visible:not([tabindex='-1'])").count() < 20

    for key in ["Tab", "Enter", "Tab", "ArrowDown", "ArrowRight", "Enter"]:
        page.keyboard.press(key)

    name = next(iter(shown(page, "results")))
    runs = [run for run in RUNS if (run.spec.variant.name, run.spec.problem.dataset) == (name, "set0")][:3]
    details = page.get_by_role("complementary")
    expect(details).to_be_in_viewport()
    expect(page.locator("#results [aria-current]")).to_be_in_viewport()
    figures = details.locator("table").first.locator("td:nth-child(2)")
    expect(figures).to_have_text([f"{100 * run.metrics['macro_f1']:.2f}" for run in runs])
    for key in ["Tab", "Tab", "Enter"]:
        page.keyboard.press(key)
    expect(details.get_by_role("button", name="Copied")).to_be_focused()
    (table,) = tabulate_runs(runs)
    assert page.evaluate("navigator.clipboard.readText()") == command(table.rows[0].cells[table.columns[0]])
    page.keyboard.press("Escape")
    expect(details).to_be_hidden()
    expect(page.locator("#results tbody td button").first).to_be_focused()


def test_a_methods_card_has_its_hyperparameters(visit):
    page = visit()

    page.get_by_role("button", name="z", exact=True).click()

    expect(page.locator("#details td")).to_have_text(["lr", "0.1", "0 to 1"])
    expect(page.locator("#details")).to_contain_text("Z fits.")


def test_downloads_are_the_view_shown_and_names_stay_text_in_them(visit, program):
    page = visit("odd", "metric=ece")

    for button, name in (("LaTeX", "view.tex"), ("CSV", "view.csv")):
        with page.expect_download() as download:
            page.get_by_role("button", name=button).click()
        download.value.save_as(Path(name).absolute())

    assert page.url.endswith("index.html#metric=ece")
    lines = list(csv.reader(Path("view.csv").read_text(encoding="utf-8").splitlines()))
    assert lines[-3:] == [["'=2+2", "5", "7.9", "0"], [HOSTILE, "6", "8", "0"], ["big", "none", "declined", ""]]
    subprocess.run([program("pdflatex"), "-halt-on-error", "-interaction=batchmode", "view"], check=True)
    text = subprocess.run([program("pdftotext"), "-raw", "view.pdf", "-"], capture_output=True, text=True).stdout
    assert all(words in text.replace(" ", "") for words in ("ECE(%)", "7.9±0.0", "<i>100%</i>|=1+1", "toowide"))


def test_a_phone_shows_figures_and_their_data_set_at_once_and_focus_is_never_under_the_names(visit):
    page = visit()
    page.set_viewport_size({"width": 360, "height": 700})
    page.emulate_media(color_scheme="dark")
    figure = page.locator("#results tbody td button").first

    expect(figure).to_be_in_viewport(ratio=1)
    expect(page.get_by_role("button", name="set0 extra:1")).to_be_in_viewport(ratio=1)
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(20, 24, 29)"

    figure.focus()
    for key in ["ArrowRight"] * 5 + ["ArrowLeft"] * 4:
        page.keyboard.press(key)
    names = page.locator("#results tbody th").first.bounding_box()
    assert page.locator(":focus").bounding_box()["x"] >= names["x"] + names["width"]
