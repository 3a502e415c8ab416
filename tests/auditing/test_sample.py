"""The random sample, what is estimated from it, and the model that is trained with it."""

import html
import json
import re
import shlex
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest
from sklearn.metrics import precision_recall_fscore_support

import pmlbench
from pmlbench.auditing.cleaning import removed_unreviewed, supported_removal
from pmlbench.auditing.estimates import quality, share
from pmlbench.auditing.judging import judge_named, judgement, obeying
from pmlbench.auditing.reviewed_fit import ReviewedFit
from pmlbench.auditing.reviews import read_reviews
from pmlbench.auditing.sample import Sample
from pmlbench.data.own_files import load_path
from pmlbench.data.table import TableOptions
from pmlbench.models.fit_model import Training, fit_model
from pmlbench.runner.suite import load_suite

TABLE = "tags.csv", "--labels", "tag*"


def tagged(rows, seed=0):
    """Return features, labels, and candidates whose false ones the features predict, and which crowd on some rows."""
    draws = np.random.default_rng(seed)
    features = draws.normal(size=(rows, 8))
    scores = features @ np.random.default_rng(9).normal(size=(8, 5)) + draws.normal(size=(rows, 5))
    return features, (scores > 2).astype(int), (scores > 2 - draws.exponential(3, (rows, 1))).astype(np.int32)


@pytest.fixture(scope="module")
def problem():
    return tagged(800)


@pytest.fixture(scope="module")
def judged(problem):
    return judgement(judge_named("pml-verdict", 0, {}), problem[0], problem[2], None, 5, 0)


@pytest.fixture
def table(problem):
    features, _, candidates = problem
    pd.DataFrame(features).add_prefix("f").join(pd.DataFrame(candidates).add_prefix("tag")).to_csv(
        TABLE[0], index=False
    )


def checked(candidates, labels, seed=0, size=200, also=False):
    """Return the sample once its rows, and `also` some pairs, have the truth as their verdicts."""
    chosen = np.zeros(labels.shape, bool)
    chosen[Sample(candidates, np.full(labels.shape, np.nan), seed).to_check(size)] = True
    return Sample(candidates, np.where((chosen | also) & (candidates == 1), labels, np.nan), seed)


def fill_in(path, labels, lines=None):
    listed = pd.read_csv(path)
    truth = labels[listed.row - 1, listed.label.str[-1].astype(int)] == 1
    listed["verdict"] = pd.Series(truth[:lines], dtype=object)
    listed.to_csv(path, index=False)
    return listed


def summary(stem="audit"):
    return json.loads(Path(f"{stem}-summary.json").read_text())


@pytest.mark.parametrize("hits", [0, 3, 100, 199, 200])
def test_with_one_item_a_row_the_interval_is_wilsons(hits):
    found = share(np.arange(200) < hits, np.arange(200) >= hits, 0)

    assert found == pytest.approx((hits / 200, *binomtest(hits, 200).proportion_ci(method="wilsoncc")), abs=3e-4)


def test_items_that_agree_within_their_row_count_as_one():
    hits = np.arange(20) < 3

    assert share(10 * hits, 10 * ~hits, 0) == pytest.approx(share(hits, ~hits, 0))
    assert share(np.zeros(20), np.full(20, 10), 0).high > 1 - 0.05 ** (1 / 20)  # as likely as 20 clean rows allow


def test_a_skipped_item_counts_both_ways_and_a_census_is_exact():
    assert share([1, 2], [3, 2], [0, 2], factor=0) == pytest.approx((3 / 8, 3 / 10, 5 / 10))


def test_precision_recall_and_f1_are_scikit_learns():
    predicted, truth = np.random.default_rng(0).random((2, 50, 4)) < 0.4

    found = [one.value for one in quality(predicted, truth.astype(float), np.arange(50))]

    assert found == pytest.approx(precision_recall_fscore_support(truth, predicted, average="micro")[:3])


def test_more_rows_of_the_same_groups_say_no_more_about_new_groups():
    predicted, truth = np.random.default_rng(0).random((2, 10, 4)) < 0.4
    rows = np.arange(80) % 10

    once, often = quality(predicted, 1.0 * truth, rows[:10]), quality(predicted[rows], 1.0 * truth[rows], rows)

    np.testing.assert_allclose(often, once)


def test_the_intervals_cover_the_truth_also_beside_verdicts_on_doubtful_tags(problem, judged):
    _, labels, candidates = problem
    doubts = np.where(candidates, judged.fit.logits.numpy(), np.inf)
    covered, removed = [], []
    for seed in range(60):
        sample = checked(candidates, labels, seed, also=doubts < np.sort(doubts, axis=None)[150 * (seed % 2)])
        found = judged.reviewed(sample)
        unreviewed = labels[found.doubted() & np.isnan(sample.verdicts)]
        estimates = sample.false_share(), removed_unreviewed(sample, found.doubted())[1]
        truths = 1 - labels[candidates == 1].mean(), unreviewed.sum()
        covered.append([one.low <= truth <= one.high for one, truth in zip(estimates, truths, strict=True)])
        removed.append((unreviewed.sum(), len(unreviewed)))

    assert np.mean(covered, axis=0).min() >= 0.9
    lost, total = np.mean(removed, axis=0)
    assert total > 100
    assert lost < total / 4


def test_verdicts_outside_the_sample_are_obeyed_and_move_no_estimate(problem, judged):
    _, labels, candidates = problem
    alone = checked(candidates, labels)
    outside = (candidates > labels) & (np.random.default_rng(0).random(labels.shape) < 0.3)
    outside[alone.to_check(205)] = False

    plain, both = judged.reviewed(alone), judged.reviewed(checked(candidates, labels, also=outside))

    assert both.sample.false_share() == alone.false_share()
    assert np.array_equal(both.beliefs, plain.beliefs)
    assert not both.cleaned()[outside].any()
    assert checked(candidates, labels, size=0, also=outside).size == 0


def test_a_belief_owes_nothing_to_the_verdicts_of_its_fold(problem, judged):
    sample, held = checked(problem[2], problem[1]), judged.folds == 0
    opposite = replace(sample, verdicts=np.where(held[:, None], 1 - sample.verdicts, sample.verdicts))

    first, second = (judged.reviewed(one).beliefs for one in (sample, opposite))

    assert np.array_equal(first[held], second[held])
    assert np.abs(first - second)[~held].max() > 0.05


def test_whether_the_copy_doubts_a_tag_owes_nothing_to_the_other_folds_beliefs():
    candidates, folds = np.ones((1000, 1), np.int32), np.arange(1000) % 2
    sample, beliefs = checked(candidates, 0 * candidates), np.linspace(0, 0.2, 1000)[:, None]

    first, second = (supported_removal(sample, beliefs + lift * folds[:, None], folds) for lift in (0, 0.05))

    assert np.array_equal(first[folds == 0], second[folds == 0])
    assert first.mean() == pytest.approx(0.3**0.5, abs=0.01)  # the least likely hold 30% of the label's true tags


def test_a_clean_sets_copy_keeps_every_tag(problem, judged):
    found = judged.reviewed(checked(problem[2], problem[2]))

    assert np.array_equal(found.cleaned(), problem[2])
    assert found.sample.false_share()[:2] == (0, 0)


@pytest.mark.usefixtures("table")
def test_a_sample_is_filled_in_part_way_in_place_and_goes_on_in_a_later_round(cli, problem):
    _, labels, candidates = problem
    cli("audit", *TABLE, "--seed", 4)
    before, listed = summary(), fill_in("audit-sample.csv", labels, 100)
    rows, filled = listed.row.unique() - 1, Path("audit-sample.csv").read_bytes()

    part = cli("audit", *TABLE, "--reviewed", "audit-sample.csv"), summary()
    cli("audit", *TABLE, "--reviewed", "audit-sample.csv", "--sample", 400, "--out", "more.csv")
    kept, longer = pd.read_csv("more-sample.csv").verdict.count(), fill_in("more-sample.csv", labels)
    whole = cli("audit", *TABLE, "--reviewed", "more-sample.csv", "--out", "last.csv"), summary("last")

    assert [before[f"false_share{end}"] for end in ("", "_low", "_high")] == [None] * 3
    assert candidates[rows[:-1]].sum() < 200 <= candidates[rows].sum() == len(listed)
    assert (part[0].status, Path("audit-sample.csv").read_bytes()) == (0, filled)
    assert 95 < part[1]["sample_verdicts"] <= kept == 100
    assert longer[["row", "label"]][: len(listed)].equals(listed[["row", "label"]])
    assert whole[1]["false_share"] == pytest.approx(1 - longer.verdict.mean(), abs=1e-6)
    widths = [one["false_share_high"] - one["false_share_low"] for _, one in (part, whole)]
    assert widths[1] < 0.6 * widths[0]
    assert "The round before had 100 verdicts" in whole[0].out
    removed = labels[candidates > pmlbench.read_table("last-cleaned/tags.csv", "tag*").labels]
    assert whole[1]["lost_low"] <= removed.sum() <= whole[1]["lost_high"]
    assert whole[1]["fixed"] + whole[1]["lost"] == pytest.approx(len(removed), abs=0.11)

    again = cli("audit", "last-cleaned/tags.csv", *TABLE[1:], "--reviewed", "more-sample.csv", "--out", "copy.csv")
    assert (summary("copy")["false_share"], "do not cover" in again.out) == (None, True)  # its sample is corrected


@pytest.mark.usefixtures("table")
def test_a_filled_in_sample_is_not_lost_and_the_advice_works(cli, problem):
    cli("audit", *TABLE)
    first = fill_in("audit-sample.csv", problem[1]).iloc[0]
    Path("later.csv").write_text(f"row,label,verdict\n{first.row},{first.label},{not first.verdict}\n")

    refused = cli("audit", *TABLE, "--reviewed", "later.csv")
    advised = cli("audit", *TABLE, "--reviewed", "audit-sample.csv", "--reviewed", "later.csv", "--out", "second.csv")

    assert (refused.status, "--reviewed audit-sample.csv" in refused.err, advised.status) == (2, True, 0)
    assert pd.read_csv("second-sample.csv").verdict[0] != first.verdict


@pytest.mark.usefixtures("table")
def test_verdicts_follow_their_rows_when_the_file_is_sorted_or_cut(cli, problem):
    _, labels, candidates = problem
    cli("audit", *TABLE, "--sample", 30)
    rows, table = fill_in("audit-sample.csv", labels).row.unique() - 1, pd.read_csv(TABLE[0], dtype=str)
    table[::-1].to_csv("sorted.csv", index=False)
    table.drop(rows.min()).to_csv("cut.csv", index=False)
    table.drop(columns="f0").to_csv("narrow.csv", index=False)
    expected = candidates.copy()
    expected[rows] = labels[rows]

    def verdicts_on(name):
        return read_reviews([Path("audit-sample.csv")], load_path(Path(name), TableOptions(labels="tag*")), 0).sample

    for name, order in (("sorted.csv", -1), ("narrow.csv", 1)):
        sample = verdicts_on(name)
        assert np.array_equal(obeying(sample.verdicts, sample.candidates)[::order], expected)
    with pytest.raises(pmlbench.InputError, match=r"audit-sample.csv, line \d+.*delete the line"):
        verdicts_on("cut.csv")

    listed = pd.read_csv("audit-sample.csv")
    pd.concat([listed, listed[:1].assign(row=1, label="tag4", verdict=True)]).to_csv("audit-sample.csv", index=False)
    assert verdicts_on(TABLE[0]).verdicts[0, 4] == 1  # a line that was copied, with its key, for another row


@pytest.mark.usefixtures("table")
def test_the_pages_fit_command_works_with_three_groups_and_a_list_that_names_no_seed(cli, problem):
    pd.read_csv(TABLE[0]).assign(site=np.arange(800) % 3).to_csv(TABLE[0], index=False)
    write_verdicts(checked(problem[2], problem[1], seed=3))
    cli("audit", *TABLE, "--group", "site", "--folds", 3, "--seed", 3, "--reviewed", "seen.csv")
    command = re.search('<pre id="fit">(.*)</pre>', Path("audit.html").read_text(encoding="utf-8"))[1]

    result = cli(*shlex.split(html.unescape(command))[1:])

    assert (result.status, "precision" in result.out) == (0, True)


@pytest.mark.usefixtures("table")
def test_no_model_is_made_of_a_sample_in_which_only_the_false_tags_are_marked(cli, problem):
    sample = checked(problem[2], np.random.default_rng(0).random(problem[1].shape) < 0.15)
    write_verdicts(replace(sample, verdicts=np.where(sample.verdicts == 0, 0, np.nan)))

    result = cli("fit", *TABLE, "--reviewed", "seen.csv")

    assert (result.status, "seen.csv" in result.err, "write true" in result.err) == (2, True, True)


def write_verdicts(sample):
    rows, labels = np.nonzero(np.isfinite(sample.verdicts))
    verdicts = sample.verdicts[rows, labels] == 1
    pd.DataFrame({"row": rows + 1, "label": [f"tag{one}" for one in labels], "verdict": verdicts}).to_csv("seen.csv")


@pytest.mark.usefixtures("table")
@pytest.mark.parametrize("method", ["pml-verdict", "ridge"])
def test_a_model_gains_from_the_sample_and_is_as_good_on_new_rows_as_it_says(problem, method):
    features, labels, _ = tagged(3000, seed=1)
    suite = load_suite(dataset=TABLE[0], labels=TABLE[2], method=method)
    training = Training(suite, 0, Path("model"))
    fitter, covered, errors = ReviewedFit(training, training.split(validates=False)), [], []

    for seed in range(8):
        model, said = fitter.fit(checked(problem[2], problem[1], seed))
        probabilities = model.predict_proba(features)
        errors.append(np.square(probabilities - labels).mean())
        for threshold, figures in said.items():
            real = precision_recall_fscore_support(labels, probabilities >= threshold, average="micro")
            covered += [
                one.low < truth < one.high < one.low + 0.35 for one, truth in zip(figures, real[:3], strict=True)
            ]

    assert np.mean(covered) >= 0.9
    assert max(errors) < np.square(fit_model(suite, 0, Path("model")).predict_proba(features) - labels).mean()


def test_a_model_that_memorises_is_not_judged_on_the_rows_that_it_learnt(cli):
    draws = np.random.default_rng(0)
    features, labels = np.repeat(draws.normal(size=(150, 4)), 2, axis=0), np.repeat(draws.random((150, 3)) < 0.3, 2, 0)
    np.savetxt("tags.csv", np.c_[features, labels], "%g", ",", header="a,b,c,d,tag0,tag1,tag2", comments="")
    write_verdicts(checked(labels.astype(np.int32), labels, size=100))

    @pmlbench.register("nearest")
    class Nearest(pmlbench.Method):
        def fit(self, features, candidates):
            self.rows_, self.tags_ = self.begin_fit(features, candidates)
            return self

        def decision_function(self, features):
            return self.tags_[np.square(features[:, None] - self.rows_).sum(axis=2).argmin(axis=1)].astype(float)

    result = cli("fit", *TABLE, "--method", "nearest", "--reviewed", "seen.csv")

    assert "unless it is a tag or you added it" in result.out
    assert max(map(float, re.findall(r"F1 ([\d.]+)%", result.out))) < 60


@pytest.mark.usefixtures("table")
def test_verdicts_that_are_no_sample_are_trained_on_and_give_no_figure(cli, problem):
    features, _, candidates = problem
    write_verdicts(checked(candidates, 0 * candidates, size=0, also=np.arange(5) == 0))  # tag0 is never true

    result = cli("fit", *TABLE, "--reviewed", "seen.csv")

    assert pmlbench.load("model.safetensors").method.name == "pml-em"
    assert ("quality is unknown" in result.out, "precision" in result.out) == (True, False)
    assert pmlbench.load("model.safetensors").predict_proba(features)[:, 0].mean() < 0.1


@pytest.mark.usefixtures("table")
def test_a_checked_sample_is_learnt_by_pml_verdict_and_a_method_may_ask_for_the_verdicts(cli, problem):
    write_verdicts(sample := checked(problem[2], problem[1]))
    seen = []

    @pmlbench.register("asking")
    class Asking(type(pmlbench.create("ridge"))):
        def fit(self, features, candidates, *, verdicts=None):
            seen.append((len(features) + len(verdicts.features), int(np.isfinite(verdicts.truth).sum())))
            return super().fit(features, candidates)

    usual = cli("fit", *TABLE, "--reviewed", "seen.csv", "--seed", 1)  # the sample is still that of seed 0
    cli("fit", *TABLE, "--reviewed", "seen.csv", "--method", "asking", "--out", "asking")

    assert pmlbench.load("model.safetensors").method.name == "pml-verdict"
    assert re.search(r"precision [\d.]+% \(.*recall.*F1", usual.out)
    assert seen[-1] == (800, sample.size)
    assert sum(sample.size - count for _, count in seen[:-1]) == sample.size  # each is withheld once
