"""The audit's page in a browser, offline."""

import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

import pmlbench
from pmlbench.auditing.judging import Audit
from pmlbench.auditing.lists import Findings
from pmlbench.auditing.page import page as render
from pmlbench.data.dataset import Dataset
from pmlbench.data.images import ImageFiles
from pmlbench.data.texts import Texts

from builders import HOSTILE

LABELS = ["=sun", f'{HOSTILE} "é"', "rare"]


@pytest.fixture(scope="module")
def browser(program):
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"))


@pytest.fixture
def page(browser):
    context, errors = browser.new_context(offline=True, viewport={"width": 375, "height": 700}), []
    context.on("weberror", errors.append)
    yield context.new_page()
    context.close()
    assert errors == []


def visit(page, name):
    page.goto(Path(name).resolve().as_uri())
    return page.locator("#pairs li")


def pair_of(line):
    return int(line.locator(".place").text_content().split()[1]) - 1, LABELS.index(
        line.locator(".label").text_content()
    )


def run_shown_command(page, cli):
    with page.expect_download() as download:
        page.get_by_role("button", name="Download").click()
    download.value.save_as(download.value.suggested_filename)
    result = cli(*shlex.split(page.locator("#command").text_content())[1:])
    assert result.status == 0, result.err


def test_from_verdicts_to_the_cleaned_copy_in_two_rounds(page, cli):
    draws = np.random.default_rng(0)
    features = draws.normal(size=(200, 4))
    candidates = np.c_[pmlbench.add_noise(features[:, :2] > 0.8, "uniform:0.2"), np.arange(200) < 3]
    candidates[features[:, 0].argmax(), 0] = 0
    table = pd.DataFrame(features).add_prefix("f").join(pd.DataFrame(candidates, columns=LABELS))
    table.to_csv("my tags.csv", index=False)
    cli("audit", "my tags.csv", "--labels", -3, "--threshold", 0.4)
    lines = visit(page, "audit.html")

    lines.nth(0).get_by_role("button", name="True").click()
    for key in "jtfku":  # the second line is true, and the third is false and then undone
        page.keyboard.press(key)
    doubted = [pair_of(lines.nth(at)) for at in range(3)]
    page.get_by_role("radio", name="May be missing").check()
    for key in "jt":
        page.keyboard.press(key)
    added = pair_of(lines.first)
    page.reload()
    expect(lines.first.get_by_role("button", name="True")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#download")).to_have_text("Download 3 verdicts")
    assert "--threshold 0.4" in page.locator("#command").text_content()
    run_shown_command(page, cli)

    cleaned = pmlbench.read_table("audit-round2-cleaned/my tags.csv", -3).labels
    assert ([cleaned[pair] for pair in (*doubted, added)], candidates[added]) == ([1, 1, 0, 1], 0)

    visit(page, "audit-round2.html")
    page.get_by_role("radio", name="With a verdict").check()
    expect(lines).to_have_count(3)
    changed = pair_of(lines.first)
    lines.first.get_by_role("button", name="False").click()
    page.reload()
    run_shown_command(page, cli)

    cleaned = pmlbench.read_table("audit-round3-cleaned/my tags.csv", -3).labels
    assert {pair for pair in (*doubted[:2], added) if not cleaned[pair]} == {changed}


def write_page(inputs, probabilities):
    rows, candidates = len(probabilities), np.ones(probabilities.shape, np.int32)
    data = Dataset(name="toy", inputs=inputs, label_names=tuple(LABELS[:2]), labels=candidates)
    audit = Audit(
        candidates=candidates,
        verdicts=np.full(candidates.shape, np.nan),
        probabilities=probabilities,
        noise_rates=np.zeros(2),
        unjudged={},
        groups=np.arange(rows),
        folds=np.arange(rows) % 2,
    )
    Path("audit.html").write_text(render(Findings(data, audit, 0.5, 0.5), Path("audit"), "command"), encoding="utf-8")


def test_a_hundred_thousand_candidates_are_filtered_sorted_and_paged_on_a_phone(page):
    texts = Texts(tuple(f"text {row}. </script><i>" for row in range(50_000)))
    write_page(texts, np.c_[(np.arange(50_000) + 0.5) / 50_000, np.ones(50_000)])
    lines, position = visit(page, "audit.html"), page.locator("#position")

    expect(page.locator("#summary tbody tr").first).to_be_in_viewport()
    expect(position).to_contain_text("100,000 in all")
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    page.get_by_role("button", name="Next page").click()
    expect(lines.first.locator(".text")).to_have_text("text 50. </script><i>")

    page.get_by_role("radio", name="Borderline").check()
    expect(position).to_contain_text("20,000 in all")
    assert {pair_of(lines.nth(at))[0] for at in range(2)} == {24_999, 25_000}

    page.locator("#summary").get_by_role("button", name="25,000").click()
    page.get_by_label("Sort").select_option("trust")
    assert pair_of(lines.first) == (24_999, 0)

    for words in ("TEXT 123.", "row 124"):
        page.get_by_label("Search").fill(words)
        expect(lines.locator(".place")).to_have_text([f"Row 124 · also tagged {LABELS[1]}"])


def test_images_past_the_thumbnails_are_shown_from_their_files(page, monkeypatch):
    monkeypatch.setattr("pmlbench.auditing.page._MOST_THUMBNAILS", 1)
    paths = [Path("a #1.png"), Path("b #2.png")]
    for width, path in zip((320, 640), paths, strict=True):
        Image.new("RGB", (width, 100)).save(path)
    write_page(ImageFiles(paths), np.array([[0.9, 1], [0.1, 1]]))

    images = visit(page, "audit.html").locator("img")

    for at, width in enumerate((160, 320)):
        images.nth(at).scroll_into_view_if_needed()
        expect(images.nth(at)).to_have_js_property("naturalWidth", width)


def test_a_browser_that_cannot_keep_verdicts_says_so(page):
    write_page(np.ones((2, 1)), np.full((2, 2), 0.1))
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")

    visit(page, "audit.html").first.get_by_role("button", name="True").click()

    expect(page.get_by_role("alert")).to_contain_text("Download them before you leave")
