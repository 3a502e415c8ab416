"""A board's page, in a browser and from a file."""

import csv
import re
import subprocess
from pathlib import Path

import pytest
from playwright.sync_api import expect

from pmlbench.report import layout
from pmlbench.report.board import tabulate_runs
from pmlbench.report.commands import command
from pmlbench.report.metrics import METRICS
from pmlbench.report.render import Rendering, write_board
from pmlbench.store.record import MethodCard

from builders import HOSTILE, NAMES, changed, failure, seeds, study

RUNS = study(["ridge-clean", "a", "b", "c", "d", "e", "ridge"], [f"set{index}" for index in range(9)])
CEILING = MethodCard(reference=True, family="shallow")
RUNS = [run.model_copy(update={"card": CEILING}) if run.spec.variant.name == "ridge-clean" else run for run in RUNS]
RUNS += [changed(run, "variant", settings={"lr": 0.1}, searched={"lr": "0 to 1"}) for run in study("z", ["set0"])]


@pytest.fixture(scope="module")
def boards(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    write_board(RUNS, folder / "plain", Rendering(plots=False))
    partial = [run for run in RUNS if run.spec.variant.name != "ridge-clean" or run.spec.problem.dataset == "set0"]
    write_board(partial, folder / "partial", Rendering(plots=False, plain_t_test=True))
    close = {"first": [80, 82, 84], "second": [79, 83, 82], "ridge": [60, 61, 62]}
    clear = {"first": [90, 92, 94], "second": [79, 82, 83], "ridge": [60, 61, 62]}
    leads = [
        run
        for dataset, figures in {"close": close, "clear": clear}.items()
        for name, percents in figures.items()
        for run in seeds(name, percents, dataset=dataset, card=MethodCard(developed_on=("clear",) * (name == "first")))
    ]
    (folder / "leads").mkdir()
    (folder / "leads" / "board.toml").write_text(
        "title = 'Two sets'\nmethod_families.ridge = 'shallow, no disambiguation'"
    )
    write_board(leads, folder / "leads", Rendering(plots=False))
    many = study([f"method{index}" for index in range(45)], ["set0"], ("uniform:0.2", "uniform:0.8"))
    (folder / "long").mkdir()
    (folder / "long" / "board.toml").write_text("lean = true")
    write_board(many, folder / "long", Rendering())
    names = [*NAMES, "</script><b>"]
    odd = [run for index, name in enumerate(names) for run in seeds(name, [80 - index] * 2, dataset=HOSTILE)]
    write_board([*odd, failure("big", dataset=HOSTILE, cause="too wide", declined=True)], folder / "odd", Rendering())
    return folder


@pytest.fixture
def visit(page, boards):
    def open_board(name="plain", view=""):
        page.goto(f"{(boards / name / 'index.html').as_uri()}#{view}")
        return page

    return open_board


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
    assert {name: ["/".join(cells[:3]), *map(float, cells[3:4] * (name != "z"))] for name, cells in tests.items()} == {
        name: [tally, *map(float, [p] * p[0].isdigit())] for name, (tally, p) in written(reference).items()
    }
    if count > 2:
        assert {name: cells[1] for name, cells in figures.items()} == {name: x[-2] for name, x in expected.items()}
        assert len(tests["ridge"]) == 4  # there are enough data sets for Wilcoxon's test


def test_a_family_of_methods_keeps_its_ranks_among_all_and_a_board_can_correct_an_old_card(visit):
    page = visit("leads")

    choose(page, "Family of methods", "no disambiguation")

    assert {name: cells[0] for name, cells in shown(page, "results").items()} == {"ridge": "3.00"}
    expect(page.locator("#results")).to_contain_text("among all methods")


def test_whether_a_lead_is_beyond_seed_noise_is_said_beside_the_figure(visit):
    page = visit("leads")

    expect(page.locator("#results .best small")).to_have_text(["beyond seed noise", "within seed noise"])
    expect(page.locator(".lead")).to_contain_text("ahead beyond seed noise in 1; within seed noise of it in 1.")
    expect(page.locator(".lead")).to_contain_text("developed on some of this data")
    expect(page.locator("#results td:has(sup)")).to_have_text([re.compile("^92.0")])
    choose(page, "Data set", "close")
    expect(page.locator(".lead")).to_have_text(re.compile(r"lead of 0\.7 points over second is within seed noise\.$"))
    expect(page.locator(".lead")).to_be_in_viewport()


def test_the_headings_stay_while_a_desktop_scrolls_a_long_table(visit):
    page = visit("long")
    last = page.locator("#results tbody tr").last

    page.mouse.move(400, 500)
    page.mouse.wheel(0, last.bounding_box()["y"] - 500)

    expect(last).to_be_in_viewport()
    expect(page.locator("#results tbody tr").first).not_to_be_in_viewport()
    expect(page.get_by_role("button", name="set0 uniform:0.8")).to_be_in_viewport(ratio=1)


def test_the_details_open_at_their_top_for_another_item(visit):
    page = visit(view="method=a&column=set0+extra:1")
    page.set_viewport_size({"width": 1280, "height": 300})
    panel = page.locator("#details")
    assert panel.evaluate("panel => (panel.scrollTop = 9999, panel.scrollTop)") > 100

    page.locator("#results tbody td button").last.click()

    expect(panel.locator("h2")).to_contain_text("z on")
    expect(panel.locator("h2")).to_be_in_viewport(ratio=1)


def test_a_plot_of_many_methods_shows_the_few_best(visit):
    page = visit("long")
    order = list(shown(page, "results"))
    page.locator("figure[data-table]").scroll_into_view_if_needed()  # its image loads only then

    with page.expect_navigation():
        page.locator("figure:visible img").first.click()

    drawn = {text for text in page.locator("text").all_text_contents() if text.startswith("method")}
    assert set(order[:3]) <= drawn <= set(order[:7])


def test_the_plain_t_test_reaches_the_page(visit):
    (table,) = tabulate_runs(RUNS, plain_t_test=True)
    page = visit("partial", "against=a")

    plain = {name: "/".join(cells[:3]) for name, cells in shown(page, "tests").items()}

    expect(page.locator("#tests")).to_contain_text("not corrected")
    assert plain["b"] == written(layout.tests_table(table, METRICS["map"], "a"))["b"][0]
    assert plain["b"] != "/".join(shown(visit(view="against=a"), "tests")["b"][:3])


@pytest.mark.parametrize(("view", "words"), [("", "in 2 of 18 settings"), ("noise=extra:1", "in 1 of 9 settings")])
def test_the_gap_closed_counts_the_settings_of_the_view(visit, view, words):
    expect(visit("partial", view).get_by_role("button", name="Gap closed")).to_contain_text(words)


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
    page.get_by_role("button", name="Wins").click()
    expect(page.locator("#tests th[aria-sort]")).to_have_attribute("aria-sort", "descending")

    losses = [float(cells[3].split()[0]) for cells in shown(page, "results").values()]
    wins = [cells[0] for cells in shown(page, "tests").values()]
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


def downloaded(page, button):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    download.value.save_as(path := Path(download.value.suggested_filename).absolute())
    return path


def compiled(path, program, *options):
    subprocess.run([program("pdflatex"), "-halt-on-error", "-interaction=batchmode", path], check=True)
    command = [program("pdftotext"), *options, path.with_suffix(".pdf"), "-"]
    return subprocess.run(command, capture_output=True, text=True).stdout


def test_downloads_are_the_view_shown_and_names_stay_text_in_them(visit, program):
    page = visit("odd", "metric=ece")

    latex, table = downloaded(page, "LaTeX"), downloaded(page, "CSV")

    assert page.url.endswith("index.html#metric=ece")
    lines = [[line[0], *line[3:6]] for line in csv.reader(table.read_text(encoding="utf-8").splitlines())]
    assert lines[-3:] == [["'=2+2", "5", "7.9", "0"], [HOSTILE, "6", "8", "0"], ["big", "none", "declined", ""]]
    text = compiled(latex, program, "-raw")
    assert all(words in text.replace(" ", "") for words in ("ECE(%)", "7.9±0.0", "<i>100%</i>|=1+1", "toowide"))


def test_a_csv_has_its_metric_unit_and_footnotes_and_a_name_of_its_own(visit):
    path = downloaded(visit("leads", "metric=seconds&dataset=clear"), "CSV")

    slowest = list(csv.DictReader(path.read_text(encoding="utf-8").splitlines()))[-1]

    assert path.name == "two-sets-seconds-clear.csv"
    assert [slowest[key] for key in ("Method", "Metric", "Unit")] == ["first", "Training time", "s"]
    assert "developed on clear" in slowest["Notes"]
    assert "No verdicts" in slowest["Caption"]


@pytest.mark.parametrize(("board", "figures"), [("plain", 7 * 18 + 2), ("long", 45 * 2)])
def test_a_wide_or_long_table_is_cut_into_parts_of_readable_type(visit, program, board, figures):
    path = downloaded(visit(board), "LaTeX")

    words = re.findall(r'yMin="(.*?)".*yMax="(.*?)">(.*?)<', compiled(path, program, "-bbox"))

    heights = [float(bottom) - float(top) for top, bottom, text in words if re.fullmatch(r"\d\d\.\d", text)]
    assert len(heights) == figures
    assert min(heights) > 7  # points, which is the height of digits in 8-point type
    assert not re.search("Overfull|too large", path.with_suffix(".log").read_text(errors="replace"))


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
