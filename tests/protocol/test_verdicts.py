"""Verdicts: which are drawn, who reads them, and what they do for calibration."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import pmlbench
from pmlbench.method import asks_for_verdicts
from pmlbench.protocol.checking import draw_verdicts
from pmlbench.protocol.splits import hold_out
from pmlbench.protocol.verdict_calibration import calibrate_by_verdicts
from pmlbench.store.folder import Store

pytestmark = pytest.mark.usefixtures("in_process")

ONE = {"seeds": 1, "noise": "uniform:0.3"}


def stored(frame):
    store = Store("runs")
    return [store.scores(store.record(run)) for run in frame.run]


@pytest.fixture
def fits():
    """Registers `blind` and `asking`, and lists what each of their fits was given."""
    calls = []

    @pmlbench.register("blind")
    class Blind(pmlbench.Method):
        def fit(self, features, candidates, **offered):
            calls.append({"features": features, **offered})
            return self

        def decision_function(self, features):
            return features[:, :4]

    @pmlbench.register("asking")
    class Asking(Blind):
        def fit(self, features, candidates, verdicts=None):
            return super().fit(features, candidates, verdicts=verdicts)

    return calls


@given(st.integers(1, 80), st.integers(0, 9), st.sampled_from([0.1, 0.5, 1]))
def test_whole_rows_are_checked_until_no_other_fits_the_budget(budget, seed, share):
    draws = np.random.default_rng(seed)
    candidates, labels = (draws.random((2, 12, 5)) < [[[share]], [[0.5]]]).astype(int)

    rows, truth = draw_verdicts(candidates, labels, budget, seed)

    known, sizes = np.isfinite(truth), candidates.sum(axis=1)
    np.testing.assert_array_equal(truth[known], labels[rows][known])
    assert known.sum() <= budget
    assert not any(0 < size <= budget - known.sum() for size in np.delete(sizes, rows))
    if ((sizes > 0) & (sizes <= budget)).any():
        np.testing.assert_array_equal(known, candidates[rows] == 1)
    else:
        assert known.sum() == min(budget, sizes.sum()) == (known & (candidates[rows] == 1)).sum()


def test_only_a_fit_that_names_them_or_passes_them_on_asks(fits):
    class Heir(type(pmlbench.create("asking"))):
        def fit(self, features, candidates, **others):
            return super().fit(features, candidates, **others)

    class Deaf(Heir):
        def fit(self, features, candidates):
            return self

    assert [asks_for_verdicts(one) for one in (Heir, Deaf, type(pmlbench.create("blind")))] == [True, False, False]


@pytest.mark.parametrize("refit", [False, True])
def test_no_other_clean_label_changes_a_prediction_or_a_calibration(features, labels, candidates, refit):
    def run(name, truth):
        split = {"X_train": features[:90], "X_test": features[90:], "Y_train": truth, "Y_test": labels[90:]}
        np.savez(name, **split, train_candidates=candidates[:90])
        methods = "ridge,bce,pml-md"
        return pmlbench.run(dataset=name, method=methods, seeds=1, verdicts=20, refit=refit, set={"epochs": 2})

    real = run("real.npz", labels[:90])
    first, held = stored(real)[0], hold_out(90, 0)[1]
    checked = np.zeros((90, 4), bool)
    checked[held[first.checked_rows]] = np.isfinite(first.verdicts)
    others = run("others.npz", np.where(checked, labels[:90], 1 - labels[:90]))
    opposite = run("opposite.npz", np.where(checked, 1 - labels[:90], labels[:90]))

    assert checked.sum() == 20
    assert not real.oracle.any()
    assert list(real.selection_score) == list(others.selection_score)
    for method, ours, same, other in zip(real.method, *map(stored, (real, others, opposite)), strict=True):
        np.testing.assert_array_equal(ours.scores, same.scores)
        np.testing.assert_array_equal(ours.calibration, same.calibration)
        assert np.array_equal(ours.scores, other.scores) == (method != "pml-md")
        assert not np.array_equal(ours.calibrated_probabilities(), other.calibrated_probabilities())


@pytest.mark.parametrize("budgets", [["0", "20"], ["20", "0"], ["10", "20"], ["0,10,20"]])
def test_one_fit_serves_every_budget_in_any_order(cli, table_file, fits, budgets):
    for budget in budgets:
        frame = pmlbench.run(dataset=table_file, method="blind", verdicts=budget, **ONE)
    assert len(fits) == 1
    assert "verdicts" not in fits[0]

    alone = pmlbench.run(dataset=table_file, method="blind", verdicts=int(frame.verdicts.max()), store="alone", **ONE)

    assert Store("alone").record(alone.run[0]).measured == Store("runs").record(alone.run[0]).measured
    assert sorted(pmlbench.load_results("runs").verdicts) == sorted(map(int, ",".join(budgets).split(",")))
    assert cli("verify").status == 0


def test_shards_keep_a_fits_budgets_together_and_force_trains_again(table_file, fits):
    flags = {"dataset": table_file, "method": "blind", "verdicts": [0, 20], "noise": "none", "seeds": 2}

    first = pmlbench.run(**flags, shard="1/2")
    pmlbench.run(**flags | {"verdicts": 20, "seeds": 1}, force=True)

    assert (sorted(first.verdicts), list(first.seed), len(fits)) == ([0, 20], [0, 0], 2)


def test_a_failed_fit_fails_every_budget_once(cli, table_file):
    calls = []

    @pmlbench.register("broken")
    class Broken(pmlbench.Method):
        def fit(self, features, candidates):
            calls.append(self)
            raise ValueError("it broke")

        def decision_function(self, features):
            return features

    result = cli("run", "--dataset", table_file, "--method=broken", "--verdicts=0,20", "--seeds=1", "--noise=none")

    assert (result.status, len(calls), len(Store("runs").read().failures)) == (1, 1, 2)


def test_a_method_that_asks_gets_the_checked_rows_and_is_selected_on_the_others(table_file, fits, features, labels):
    flags = {"dataset": table_file, "scaling": "none", "refit": True, **ONE}
    frame = pmlbench.run(method="asking", verdicts="0,20", **flags).sort_values("verdicts")

    held, scores = hold_out(90, 0)[1], stored(frame)[1]
    checked, others = held[scores.checked_rows], np.delete(held, scores.checked_rows)
    candidates = pmlbench.add_noise(labels[:90], "uniform:0.3")
    assert [(len(one["features"]), one["verdicts"] is None) for one in fits] == [
        (72, True),
        (90, True),
        (72, False),
        (90 - len(checked), False),
    ]
    for verdicts in (one["verdicts"] for one in fits[2:]):
        assert isinstance(verdicts, pmlbench.Verdicts)
        np.testing.assert_array_equal(verdicts.features, features[checked])
        np.testing.assert_array_equal(verdicts.truth, np.where(candidates[checked], labels[checked], np.nan))
    assert frame.selection_score.iloc[1] == pmlbench.evaluate(candidates[others], features[others, :4])["map"]


@pytest.fixture
def real_noise():
    """Scores of 3,000 rows, with their true chances, labels, and false candidates that the scores predict."""
    draws = np.random.default_rng(0)
    scores = draws.normal(size=(3000, 6))
    chances = expit(1.5 * scores + np.linspace(-3, -1.5, 6))
    labels = (draws.random(scores.shape) < chances).astype(int)
    return scores, chances, labels, labels | (draws.random(scores.shape) < expit(scores - 1))


def checked_truth(candidates, labels, budget):
    rows, found = draw_verdicts(candidates, labels, budget, 0)
    truth = np.full(labels.shape, np.nan)
    truth[rows] = found
    return rows, truth


@pytest.mark.parametrize(("budget", "error"), [(200, 0.03), (100_000, 0.01)])
def test_verdicts_recover_true_chances_where_candidates_cannot(real_noise, budget, error):
    scores, chances, labels, candidates = real_noise

    calibration = calibrate_by_verdicts(scores, candidates, checked_truth(candidates, labels, budget)[1])

    assert np.abs(calibration(scores) - chances).mean() < error


def test_clean_candidates_stay_true(real_noise):
    scores, _, labels, _ = real_noise

    calibration = calibrate_by_verdicts(scores, labels, checked_truth(labels, labels, 200)[1])

    assert calibration(scores).mean() == pytest.approx(labels.mean(), rel=0.02)


def test_a_method_that_memorises_its_verdicts_cannot_spoil_its_calibration(real_noise):
    scores, chances, labels, candidates = real_noise
    rows, truth = checked_truth(candidates, labels, 400)
    memorised = scores.copy()
    memorised[rows] = 6 * labels[rows] - 3

    wary, naive = (calibrate_by_verdicts(memorised, candidates, truth, seen=seen) for seen in (rows, None))

    assert np.abs(wary(scores) - chances).mean() < 0.03 < np.abs(naive(scores) - chances).mean()


def test_a_strong_method_that_has_seen_its_verdicts_without_memorising_them_loses_nothing():
    draws = np.random.default_rng(0)
    scores = 6 * draws.normal(size=(3000, 6)) - 5
    labels = (draws.random(scores.shape) < expit(scores)).astype(int)
    candidates = labels | (draws.random(scores.shape) < 0.4)
    rows, truth = checked_truth(candidates, labels, 200)

    wary, naive = (calibrate_by_verdicts(scores, candidates, truth, seen=seen) for seen in (rows, None))

    assert np.abs(wary(scores) - expit(scores)).mean() < np.abs(naive(scores) - expit(scores)).mean() + 0.01


def test_a_budget_beyond_the_validation_candidates_checks_them_all_and_says_so(table_file, fits, labels, caplog):
    frame = pmlbench.run(dataset=table_file, method="asking", verdicts=1000, **ONE)

    count = pmlbench.add_noise(labels[:90], "uniform:0.3")[hold_out(90, 0)[1]].sum()
    assert Store("runs").record(frame.run[0]).measured.checked == count
    assert f"only {count} of 1000 verdicts" in caplog.text
    assert "rows that this method has seen" in caplog.text


def test_verdicts_need_validation_rows_and_a_truth(cli, table_file, features, labels, candidates):
    split = {"X_train": features[:90], "X_test": features[90:], "Y_test": labels[90:]}
    np.savez("no-truth.npz", **split, train_candidates=candidates[:90])
    flags = ["run", "--method=prior", "--seeds=1", "--dataset"]

    assert "--selection test" in cli(*flags, table_file, "--verdicts=9", "--selection=test").err
    assert "--verdicts" in cli(*flags, table_file, "--verdicts=-1").err
    assert "no clean training labels" in cli(*flags, "no-truth.npz", "--verdicts=9").err
    assert "1 run done" in cli(*flags, "no-truth.npz", "--verdicts=0,9").out


def test_verify_repeats_such_runs_and_finds_other_verdicts(cli, table_file):
    frame = pmlbench.run(dataset="toy.npz", method="ridge,pml-md", verdicts="0,20", set={"epochs": 2}, **ONE)
    assert "4 runs trained again" in cli("verify", "--rerun", 4, "--tolerance", 1e-6).out
    assert list(frame.sort_values(["method", "verdicts"]).oracle) == [True, False, False, False]
    store = Store("runs")
    record = store.record(frame.query("verdicts == 20").run.iloc[0])
    assert "--verdicts=20" in record.arguments
    scores = replace(store.scores(record), verdicts=1 - store.scores(record).verdicts)

    store.finish(record.model_copy(update={"scores_digest": scores.digest}), scores, {})

    assert "its verdicts are not the 20 that seed 0 draws" in cli("verify").out


def test_an_external_method_is_calibrated_as_ours_and_gets_no_verdict(cli, table_file, fits):
    flags = ["--dataset", table_file, "--noise=uniform:0.3", "--seeds=1", "--verdicts=0,20"]
    cli("run", *flags, "--method=blind")
    cli("export", *flags, "--format=npz")
    (path,) = Path("export").glob("*.npz")
    arrays, answer = np.load(path), path.with_stem(f"{path.stem}-scores")
    scores, validation = arrays["test_features"][:, :4], arrays["validation_features"][:, :4]
    np.savez(answer, scores=scores)
    assert "no validation_scores" in cli("score", "export", "--name=theirs", "--trials=1").err
    np.savez(answer, scores=scores, validation_scores=validation, validation_probabilities=validation.clip(0, 1))

    cli("score", "export", "--name=theirs", "--trials=1")

    errors = pmlbench.load_results("runs").pivot(index="verdicts", columns="method", values="calibrated_ece")
    assert list(errors.theirs) == list(errors.blind)
    assert errors.theirs[0] != errors.theirs[20]
    assert all(name.endswith(("features", "candidates")) for name in arrays)
    assert cli("verify").status == 0


@pytest.mark.parametrize("track", ["frozen", "finetune"])
def test_pml_md_takes_its_clean_rows_from_verdicts_on_images(track, monkeypatch):
    kind, clean = type(pmlbench.create("pml-md")), []
    setup = kind.setup
    monkeypatch.setattr(kind, "setup", lambda self, task: (setup(self, task), clean.append(self.state_.labels.sum())))
    settings = {"epochs": 1, "batch_size": 256}

    frame = pmlbench.run(dataset="digits", track=track, method="pml-md", verdicts=60, set=settings, **ONE)

    assert clean == [np.nansum(stored(frame)[0].verdicts)] * (1 + (track == "finetune"))


def test_one_suite_holds_tables_and_images(table_file):
    Path("both.toml").write_text(
        f'dataset = ["{table_file}", "digits"]\nmethod = ["prior"]\nnoise = ["none"]\nseeds = 1\ntrack = "tabular"\n'
        '[datasets.digits]\ntrack = "frozen"\ngrid = 1\nseeds = 2\n'
    )

    frame = pmlbench.run("both.toml")

    assert list(frame.dataset + " " + frame.track) == ["digits frozen", "digits frozen", "toy tabular"]
    assert frame.grid[0] == 1
