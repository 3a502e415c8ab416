"""The audit's page in a browser, offline."""

import json
import os
import shlex
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from playwright.sync_api import expect

import pmlbench
from pmlbench.auditing.judging import Audit
from pmlbench.auditing.lists import Findings
from pmlbench.auditing.page import Commands
from pmlbench.auditing.page import page as render
from pmlbench.auditing.sample import Sample
from pmlbench.auditing.summary import Summary
from pmlbench.data.dataset import Dataset
from pmlbench.data.images import ImageFiles
from pmlbench.data.texts import Texts

from builders import HOSTILE

LABELS = ["=sun", f'{HOSTILE} "é"', "rare"]


@pytest.fixture
def page(browser):
    context, errors = browser.new_context(offline=True, viewport={"width": 375, "height": 700}), []
    context.on("weberror", errors.append)
    context.set_default_timeout(15_000)
    yield context.new_page()
    context.close()
    assert errors == []


@pytest.fixture
def audited(cli):
    """Audit a table, and return its true labels and its candidates."""
    features = np.random.default_rng(0).normal(size=(200, 4))
    labels = np.c_[features[:, :2] > 0.8, np.arange(200) < 3].astype(int)
    candidates = np.c_[pmlbench.add_noise(labels[:, :2], "uniform:0.3"), labels[:, 2]]
    candidates[features[:, 0].argmax(), 0] = 0
    table = pd.DataFrame(features).add_prefix("f").join(pd.DataFrame(candidates, columns=LABELS))
    table.to_csv("my tags.csv", index=False)
    assert cli("audit", "my tags.csv", "--labels", -3, "--threshold", 0.4, "--sample", 20, "--seed", 3).status == 0
    return labels, candidates


def visit(page, name="audit.html", tab="All tags"):
    """Return the lines of the list."""
    page.goto(Path(name).resolve().as_uri())
    if tab:
        page.get_by_role("tab", name=tab).click()
    return page.locator("#pairs li")


def row_of(part):
    return int(part.locator(".place").text_content().split()[1]) - 1


def pair_of(line):
    return row_of(line), LABELS.index(line.locator(".label").text_content())


def press(page, keys):
    for key in keys:
        page.keyboard.press(key)


def add_label(part, name):
    part.get_by_label("Add a missing label").fill(name)
    part.get_by_role("button", name="Add").click()


def download(page, name=None):
    with page.expect_download() as started:
        page.get_by_role("button", name="Download").click()
    started.value.save_as(path := name or started.value.suggested_filename)
    return pd.read_csv(path, dtype={"verdict": str})


def run(page, cli, command="#command"):
    result = cli(*shlex.split(page.locator(command).text_content())[1:])
    assert result.status == 0, result.err
    return result


def cleaned(stem):
    return pmlbench.read_table(f"{stem}-cleaned/my tags.csv", -3).labels


def test_it_opens_on_the_sample_whose_estimate_narrows_and_is_the_next_audits(page, cli, audited):
    labels, candidates = audited
    visit(page, tab=None)
    card, listed = page.locator("#row"), pd.read_csv("audit-sample.csv")
    expect(page.locator("#checked")).to_have_text(f"0 of {len(listed)} tags checked.")
    expect(card.locator("li").first).to_be_in_viewport(ratio=1)
    expect(card).not_to_contain_text("likely")

    rows, widths = [], []
    for number in range(30):  # past the end of the sample
        rows.append(row := row_of(card))
        tags = np.flatnonzero(candidates[row])
        assert card.locator(".label").all_text_contents() == [LABELS[tag] for tag in tags]
        press(page, ["j" if number == 7 else "ft"[labels[row, tag]] for tag in tags])  # one row is skipped
        if number in (5, 29):
            widths.append(page.locator("#interval").bounding_box()["width"])
    shown, following = page.locator("#estimate").text_content(), row_of(card)
    page.reload()

    assert row_of(card) == following
    assert rows[: listed.row.nunique()] == [*(listed.row.unique() - 1)]
    assert widths[1] < 0.7 * widths[0]
    expect(page.locator("#checked")).to_contain_text("That is the whole sample")
    expect(page.locator("#skipped")).to_contain_text("that you skipped")
    downloaded = download(page)
    assert downloaded.key[downloaded.row == listed.row[0]].iloc[0] == listed.key[0]
    run(page, cli)
    figures = json.loads(Path("audit-round2-summary.json").read_text())
    assert shown == "{false_share:.1%} ({false_share_low:.1%} to {false_share_high:.1%})".format(**figures)

    lines = visit(page, "audit-round2.html")
    expect(page.locator("#account")).to_contain_text(shown)
    expect(page.locator("#changes")).to_contain_text("The round before had 0 verdicts")
    page.get_by_role("radio", name="Changed in this round").check()
    changed = np.argwhere(cleaned("audit") != cleaned("audit-round2")).tolist()
    assert sorted([*pair_of(line)] for line in lines.all()) == changed != []
    assert "precision" in run(page, cli, "#fit").out


def test_from_verdicts_to_the_cleaned_copy_in_two_rounds(page, cli, audited):
    lines = visit(page)

    lines.nth(0).get_by_role("button", name="True").click()
    press(page, "jtfu")  # the second line is true, and the third is false and then undone
    doubted = [pair_of(lines.nth(at)) for at in range(3)]
    page.get_by_role("radio", name="May be missing").check()
    lines.first.get_by_role("button", name="True").click()
    added = pair_of(lines.first)
    page.reload()
    expect(lines.first.get_by_role("button", name="True")).to_have_attribute("aria-pressed", "true")
    expect(page.locator("#download")).to_have_text("Download 3 verdicts")
    assert "--threshold 0.4" in page.locator("#command").text_content()
    download(page)
    run(page, cli)

    assert ([cleaned("audit-round2")[pair] for pair in (*doubted, added)], audited[1][added]) == ([1, 1, 0, 1], 0)

    visit(page, "audit-round2.html")
    page.get_by_role("radio", name="With a verdict").check()
    expect(lines).to_have_count(3)
    changed = pair_of(lines.first)
    lines.first.get_by_role("button", name="False").click()
    page.reload()
    download(page)
    run(page, cli)

    assert {pair for pair in (*doubted[:2], added) if not cleaned("audit-round3")[pair]} == {changed}


@pytest.mark.parametrize("saved_as", ["audit-verdicts.csv", "audit-verdicts (1).csv"])
def test_a_correction_holds_when_the_same_command_is_run_again(page, cli, audited, saved_as):
    lines = visit(page)
    corrected, withdrawn = pair_of(lines.nth(0)), pair_of(lines.nth(1))
    for at in range(2):
        lines.nth(at).get_by_role("button", name="True").click()
    download(page)
    os.utime("audit-verdicts.csv", (0, 0))
    run(page, cli)

    lines.nth(0).get_by_role("button", name="False").click()
    lines.nth(1).get_by_role("button", name="True").click()
    download(page, saved_as)
    run(page, cli)

    assert (cleaned("audit-round2")[corrected], cleaned("audit-round2")[withdrawn]) == (0, 0)
    assert pd.read_csv("audit-round2.csv").verdict.dropna().tolist() == [False]


def test_any_label_can_be_added_and_what_follows_a_download_is_kept_in_the_next_round(page, cli, audited):
    lines = visit(page, tab=None)
    in_sample = row_of(card := page.locator("#row"))
    add_label(card, "rarer")
    expect(page.locator("#download")).to_be_disabled()
    add_label(card, " RARE")
    expect(card.locator("li").last).to_contain_text("rare")
    page.get_by_role("tab", name="All tags").click()
    lines.first.get_by_role("button", name="True").click()
    download(page)
    run(page, cli)

    corrected = pair_of(lines.first)
    add_label(lines.first, "rare")
    expect(lines.first).to_contain_text("you added rare")
    lines.first.get_by_role("button", name="False").click()
    visit(page, "audit-round2.html")
    download(page)
    run(page, cli)

    assert np.flatnonzero(cleaned("audit-round3")[:, 2] > audited[1][:, 2]).tolist() == sorted(
        [in_sample, corrected[0]]
    )
    assert (cleaned("audit-round2")[corrected], cleaned("audit-round3")[corrected]) == (1, 0)


def write_page(inputs, probabilities, sample=200):
    rows, candidates = len(probabilities), np.ones(probabilities.shape, np.int32)
    data = Dataset(name="toy", inputs=inputs, label_names=tuple(LABELS[:2]), labels=candidates)
    verdicts = np.full(candidates.shape, np.nan)
    audit = Audit(
        candidates=candidates,
        verdicts=verdicts,
        beliefs=probabilities,
        noise_rates=np.zeros(2),
        unjudged={},
        groups=np.arange(rows),
        folds=np.arange(rows) % 2,
        sample=Sample(candidates, verdicts, 0),
    )
    summary = Summary(Findings(data, audit, 0.5, 0.5, sample))
    Path("audit.html").write_text(render(summary, Path("audit"), Commands("command", "fit")), encoding="utf-8")


@pytest.fixture
def texts():
    """The second label is the worse, and its first rows are the most doubtful."""
    strings = tuple(f"{'Red' if row == 7 else 'grey'} text {row} about a fox" for row in range(100))
    write_page(Texts(strings), np.c_[np.full(100, 0.9), np.arange(100) / 200])


def judged(page):
    return page.locator("#pairs li").filter(has=page.locator("[aria-pressed=true]"))


@pytest.mark.usefixtures("texts")
def test_a_key_judges_the_line_in_view_after_scrolling_and_after_a_reload(page):
    lines = visit(page)
    lines.first.get_by_role("button", name="True").click()

    for count, reloads in ((2, False), (3, True)):
        lines.nth(10 * count).evaluate("line => line.scrollIntoView()")
        if reloads:
            page.reload()
            expect(lines.nth(10 * count)).to_be_in_viewport()
        press(page, "f")
        expect(judged(page)).to_have_count(count)
        expect(judged(page).last).to_be_in_viewport(ratio=0.95)
    page.set_viewport_size({"width": 375, "height": 300})
    page.get_by_role("heading", name="About this audit").evaluate("heading => heading.scrollIntoView()")
    press(page, "f")  # no line is in view

    assert download(page).verdict.tolist() == ["true", "false", "false"]


@pytest.mark.usefixtures("texts")
@pytest.mark.parametrize("tab", ["Random sample", "All tags"])
def test_a_held_key_gives_one_verdict_and_u_undoes_the_last(page, tab):
    visit(page, tab=tab)
    press(page, "j")
    first = page.locator("li[aria-current]").text_content()

    for _ in range(12):
        page.keyboard.down("f")
    page.keyboard.up("f")
    expect(page.locator("#download")).to_have_text("Download 1 verdict")
    press(page, "tu")
    assert sorted(download(page).verdict) == ["false", "unsure"]
    press(page, "u")

    expect(page.locator("#download")).to_have_text("Download 0 verdicts")
    assert page.locator("li[aria-current]").text_content() == first
    expect(page.locator("li[aria-current]")).to_be_in_viewport()


@pytest.mark.usefixtures("texts")
def test_the_worst_label_and_the_next_step_are_on_the_first_screen(page):
    lines = visit(page, tab=None)
    worst = page.locator("#worst button").first

    expect(worst).to_have_text(LABELS[1])
    for part in (worst, page.locator("#command"), page.locator("#download")):
        expect(part).to_be_in_viewport(ratio=1)
    worst.click()
    assert {*lines.locator(".label").all_text_contents()} == {LABELS[1]}
    page.get_by_role("tab", name="By label").click()
    expect(page.locator("#summary tbody th")).to_have_text(LABELS[1::-1])


@pytest.mark.usefixtures("texts")
def test_a_search_finds_a_labels_name_and_words_that_are_apart(page):
    visit(page)

    for words, found in {"SUN": 100, "fox red": 2, "red sun": 1, "row 8": 2, "red grey": 0}.items():
        page.get_by_label("Search").fill(words)
        expect(page.locator("#position")).to_contain_text(f"({found} in all)")


def test_a_hundred_thousand_candidates_are_filtered_sorted_and_paged_on_a_phone(page):
    texts = Texts(tuple(f"text {row}. </script><i>" for row in range(50_000)))
    write_page(texts, np.c_[(np.arange(50_000) + 0.5) / 50_000, np.ones(50_000)])
    lines, position = visit(page), page.locator("#position")

    expect(position).to_contain_text("100,000 in all")
    assert page.evaluate("document.documentElement.scrollWidth") == 375

    page.get_by_role("button", name="Next page").click()
    expect(lines.first.locator(".text")).to_have_text("text 50. </script><i>")

    page.get_by_role("radio", name="Borderline").check()
    expect(position).to_contain_text("20,000 in all")
    assert {pair_of(lines.nth(at))[0] for at in range(2)} == {24_999, 25_000}

    page.get_by_role("tab", name="By label").click()
    page.locator("#summary").get_by_role("button", name="25,000").click()
    page.get_by_label("Sort").select_option("trust")
    assert pair_of(lines.first) == (24_999, 0)

    page.get_by_label("Search").fill("row 124")
    expect(lines.locator(".place")).to_have_text([f"Row 124 · also tagged {LABELS[1]}"])


@pytest.mark.parametrize(("sample", "widths"), [(0, {160, 320}), (200, {480, 320})])
def test_images_are_larger_in_the_sample_and_come_from_their_files_past_the_thumbnails(
    page, monkeypatch, sample, widths
):
    monkeypatch.setattr("pmlbench.auditing.page._MOST_THUMBNAILS", 1)
    paths = [Path("a #1.png"), Path("b #2.png")]
    first = Sample(np.ones((2, 2), int), np.zeros((2, 2)), 0).order[0] if sample else 1
    for row, path in enumerate(paths):
        Image.new("RGB", (640 if row == first else 320, 100)).save(path)
    write_page(ImageFiles(paths), np.array([[0.9, 1], [0.1, 1]]), sample)

    found = set()
    for image in visit(page).locator("img").all()[:2]:
        image.scroll_into_view_if_needed()
        found.add(image.evaluate("image => image.decode().then(() => image.naturalWidth)"))

    assert found == widths


def test_a_browser_that_cannot_keep_verdicts_says_so(page):
    write_page(np.ones((2, 1)), np.full((2, 2), 0.1))
    page.add_init_script("Storage.prototype.setItem = () => { throw new Error('full'); }")

    visit(page).first.get_by_role("button", name="True").click()

    expect(page.get_by_role("alert")).to_contain_text("Download them before you leave")
    expect(page.locator("#download")).to_have_text("Download 1 verdict")
