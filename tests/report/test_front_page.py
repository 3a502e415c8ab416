"""A site's front page, in a browser and from a file."""

import pytest
from playwright.sync_api import expect

from pmlbench.report.site import write_site
from pmlbench.store.folder import Store
from pmlbench.store.record import DataSize, MethodCard

from builders import changed, seeds

TEXTS = ["brighter-arq", "brighter-swe", "crowdtruth-open", "conll-crowd", "llm-restaurants"]  # in four families
SIZE = DataSize(rows=110, features=9, true_a_row=1, candidates_a_row=2, true_outside=0.088)


def runs_on(dataset, noise, figures, **protocol):
    cards = {"mine": MethodCard(developed_on=("brighter-arq", "voc2007")), "ridge-clean": MethodCard(reference=True)}
    where = {"dataset": dataset, "noise": noise, "arguments": (f"--dataset={dataset}",), "data": SIZE}
    return [
        changed(run, "protocol", **protocol)
        for name, x in figures.items()
        for run in seeds(name, [x, x + 1, x + 2], card=cards.get(name, MethodCard()), **where)
    ]


def real_noise(dataset, verdicts=0, **protocol):
    """`mine` wins only in the family that it was developed on. `checker` wins only with verdicts."""
    figures = {"ridge": 50, "ridge-clean": 70, "rival": 48, "checker": 60 if verdicts else 40}
    figures["mine"] = 90 if dataset.startswith("brighter") else 49
    return runs_on(dataset, "given", figures, verdicts=verdicts, **protocol)


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder, frozen = tmp_path_factory.mktemp("front"), {"track": "frozen", "backbone": "vit"}
    injected = {"ridge": 50, "ridge-clean": 70, "rival": 55, "checker": 40, "mine": 60}
    real = [run for budget in (0, 200) for name in TEXTS for run in real_noise(name, budget)]
    boards = {
        "classic": runs_on("enron", "extra:1", injected),
        "crowds": real + [run for budget in (0, 200) for run in real_noise("tagged", budget, **frozen)],
        "photos": runs_on("voc2007", "uniform:0.8", injected, **frozen),
        "recipe": runs_on("voc2007", "uniform:0.8", {"rival": 99}, track="finetune", backbone="net", selection="test"),
        "studies/aside": runs_on("enron", "extra:1", {"rival": 99}),
    }
    for name, runs in boards.items():
        Store(folder / name).bundle(runs)
        counts = name not in ("recipe", "studies/aside")
        (folder / name / "board.toml").write_text(f"overall = {str(counts).lower()}\nlean = true\n")
    (folder / "classic" / "board.toml").write_text("ours = ['mine']\nlean = true")
    return write_site(sorted(folder.iterdir()), folder, plots=False)


@pytest.fixture
def front(page, site):
    page.goto(site.as_uri())
    return page


def opened(page, title):
    ranking = page.locator("details").filter(has=page.locator("summary b").get_by_text(title, exact=True))
    ranking.locator("summary").click()
    return ranking


def names(part):
    return part.locator("th a").all_inner_texts()


def test_it_opens_on_the_main_boards_with_images_first_and_the_studies_apart(front):
    expect(front.locator("#boards h2")).to_have_text(["photos", "recipe", "crowds", "classic"])
    expect(front.locator("nav > *")).to_have_text(["Overview", "photos", "recipe", "crowds", "classic", "Studies"])
    expect(front.locator("#studies a")).to_have_text(["studies/aside"])
    expect(front.locator("#overall summary b")).to_have_text(
        [
            "photos, injected noise",
            "crowds, real noise",
            "crowds, real noise, 200 verdicts",
            "classic, injected noise",
            "All boards, injected noise",
        ]
    )
    first = front.locator("#overall details").first
    expect(first.get_by_role("link", name="rival")).to_be_in_viewport()
    expect(first).to_contain_text("developed on this data or its family: mine (ours).")
    assert names(first) == ["rival", "ridge", "checker"]


def test_our_method_is_marked_and_ranked_only_on_new_families_and_real_noise_stands_apart(front):
    real, injected = opened(front, "Text, real noise"), opened(front, "Text, injected noise")

    assert names(real.locator("tbody").first) == ["ridge", "rival", "checker"]
    expect(real.locator("summary")).to_contain_text("5 data sets in 4 families")
    expect(real.locator("summary")).to_contain_text("No method is clearly ahead of ridge.")
    ours = real.locator(".apart tr").last
    expect(ours.locator("th")).to_have_text("mine (ours)on 3 settings of 3 data sets")
    assert ours.locator("td").all_inner_texts()[::3][:2] == ["2.0", "-1.0 (-1.0 to -1.0)"]
    assert names(injected)[0] == "mine (ours)"
    expect(injected.locator("summary")).to_contain_text("Too few independent data sets")


def test_each_budget_of_verdicts_has_its_own_ranking_over_every_track(front):
    without, with_200 = opened(front, "crowds, real noise"), opened(front, "crowds, real noise, 200 verdicts")

    expect(without).to_contain_text("6 data sets in 5 families, with no verdicts")
    expect(with_200).to_contain_text("6 data sets in 5 families, with 200 verdicts")
    expect(with_200).to_contain_text("Clearly ahead of ridge: checker.")
    expect(with_200).to_contain_text("conll-crowd 8.8%")
    with_200.get_by_role("link", name="checker").click()
    expect(front.locator("#results")).to_contain_text("200 verdicts")


def test_a_data_sets_caveats_stand_with_its_board(front):
    card = front.locator("#boards article").filter(has_text="crowds")

    card.get_by_text("Caveats").click()

    expect(card.get_by_text("vote").first).to_be_visible()


@pytest.mark.parametrize("jump", ["", "data like yours"])
def test_back_returns_to_the_ranking_that_was_open(front, jump):
    ranking = opened(front, "Text, real noise")
    if jump:
        front.get_by_role("link", name=jump).click()
    link = ranking.get_by_role("link", name="rival")
    link.scroll_into_view_if_needed()

    link.click()
    expect(front.locator("#details h2")).to_have_text("rival")
    front.go_back()

    expect(link).to_be_in_viewport()
    expect(front.locator("#like-mine details[open]")).to_have_count(1)


def test_it_fits_a_phone(front):
    front.set_viewport_size({"width": 360, "height": 700})

    opened(front, "Text, real noise")

    assert front.evaluate("document.documentElement.scrollWidth") <= 360
