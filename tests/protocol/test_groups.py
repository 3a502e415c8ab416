"""Rows with equal inputs, or with one value in the --group column, stay on one side of every split."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy.sparse import csr_array
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, cross_val_predict

import pmlbench
from pmlbench.blocks.least_squares import held_out_residuals
from pmlbench.data.groups import equal_inputs, joined
from pmlbench.data.images import ImageFiles
from pmlbench.data.sources import DataOptions, load_dataset
from pmlbench.draws import permutation
from pmlbench.protocol.splits import hold_out, train_and_test
from pmlbench.runner.suite import load_suite

pytestmark = pytest.mark.usefixtures("in_process")

RUN = {"labels": "tag_*", "noise": "none", "seeds": 5, "scaling": "none"}


def ratings(jitter=0.0):
    """60 items on three rows each. The tags are random, and the first feature is the item's number."""
    draws = np.random.default_rng(0)
    items = np.repeat(np.arange(60), 3)
    features = draws.normal(size=(60, 80))[items] + jitter * draws.normal(size=(180, 80))
    frame = pd.DataFrame(features).add_prefix("x").assign(x0=items)
    return frame.join(pd.DataFrame(draws.random((60, 4))[items] < 0.3).astype(int).add_prefix("tag_"))


@pytest.fixture
def sides():
    """Registers "spy", and gives for each of its runs the items that were fitted, validated and tested."""
    seen = []

    @pmlbench.register("spy")
    class Spy(pmlbench.Method):
        def fit(self, features, candidates):
            seen.append([set(features[:, 0])])
            return self

        def decision_function(self, features):
            seen[-1].append(set(features[:, 0]))
            return features[:, 1:5]

    return seen


def leaks(sides):
    return [fitted & validated | (fitted | validated) & tested for fitted, validated, tested, _ in sides]


@pytest.mark.parametrize(
    ("frame", "flags"),
    [
        (ratings(), {}),
        (ratings().assign(rater=["ann", "bo", "cy"] * 60), {}),
        (ratings(0.01).assign(patient=lambda rows: rows.x0), {"group": "patient"}),
    ],
)
def test_an_item_is_on_one_side_and_is_tested_once(frame, flags, sides):
    frame.to_csv("ratings.csv", index=False)

    pmlbench.run(dataset="ratings.csv", method="spy", **RUN, **flags)

    assert leaks(sides) == [set()] * 5
    assert sorted(item for run in sides for item in run[2]) == list(range(60))


def test_random_tags_score_at_chance_and_group_none_gives_other_runs():
    ratings().to_csv("ratings.csv", index=False)

    kept, plain = (pmlbench.run(dataset="ratings.csv", method="ridge", **RUN, group=group) for group in (None, "none"))

    assert kept["map"].mean() < 0.55 < 0.8 < plain["map"].mean()
    assert not set(kept.run) & set(plain.run)


def test_a_users_own_split_keeps_its_test_rows_and_trains_on_no_copy_of_them(sides):
    ratings().assign(split=["train"] * 151 + ["test"] * 29).to_csv("ratings.csv", index=False)

    pmlbench.run(dataset="ratings.csv", method="spy", **RUN | {"seeds": 1})

    assert leaks(sides) == [set()]
    assert sides[0][2] == set(range(50, 60))


def test_too_few_distinct_inputs_are_refused_with_the_cure():
    ratings().assign(x0=np.arange(180) % 3).filter(regex="x0$|tag_").to_csv("few.csv", index=False)

    with pytest.raises(pmlbench.InputError, match=r"only 3 groups.*--group none"):
        pmlbench.run(dataset="few.csv", method="ridge", **RUN)


def test_a_grouped_run_can_be_trained_again(cli):
    ratings(0.01).assign(patient=lambda rows: rows.x0).to_csv("ratings.csv", index=False)
    pmlbench.run(dataset="ratings.csv", method="ridge", **RUN, group="patient")

    assert "1 run trained again, differing by at most 0 points" in cli("verify", "--rerun", 1).out


@pytest.mark.parametrize("flags", [[], ["--calibrated"]])
def test_fit_validates_on_other_groups(flags, cli):
    sizes = []

    @pmlbench.register("deep-spy")
    class Spy(pmlbench.DeepMethod):
        def setup(self, task):
            sizes.extend(np.unique(task.features[:, 0], return_counts=True)[1])

    ratings(0.01).assign(patient=lambda rows: rows.x0).to_csv("ratings.csv", index=False)

    cli("fit", "ratings.csv", "--labels=tag_*", "--group=patient", "--method=deep-spy", "--set=epochs=1", *flags)

    assert sizes == [3] * 48


def test_a_deep_method_in_python_holds_equal_rows_out_together():
    class Spy(pmlbench.DeepMethod):
        def setup(self, task):
            self.sizes_ = np.unique(task.features[:, 0], return_counts=True)[1].tolist()

    assert Spy(epochs=1).fit(ratings().filter(like="x"), ratings().filter(like="tag_")).sizes_ == [3] * 48


def test_equal_inputs_of_every_kind_share_a_number():
    rows = np.array([[0.0, 1, np.nan], [2, 0, 0], [-0.0, 1, np.nan]])
    for name, shade in (("a", 0), ("b", 9), ("c", 0)):
        Image.new("L", (4, 4), shade).save(f"{name}.png")
    kinds = [
        rows,
        csr_array(np.nan_to_num(rows)),
        pmlbench.Texts(("Caf\u00e9  noir", "cafe noir", "cafe\u0301 noir ")),
        ImageFiles([Path(f"{name}.png") for name in "abc"]),
    ]

    assert [equal_inputs(inputs).tolist() for inputs in kinds] == [[0, 1, 0]] * 4


def test_a_chain_of_patients_and_copies_is_one_group():
    assert joined(np.array([0, 0, 1, 2, 3]), np.array([7, 8, 8, 9, 9])).tolist() == [0, 0, 0, 1, 1]


@given(st.lists(st.integers(0, 12), min_size=2).filter(lambda groups: len(set(groups)) > 1), st.integers(0, 9))
def test_both_sides_of_a_hold_out_have_rows_and_share_no_group(groups, seed):
    groups = np.array(groups)

    kept, held = hold_out(len(groups), seed, groups)

    assert sorted([*kept, *held]) == list(range(len(groups)))
    assert len(kept) * len(held) > 0
    assert not set(groups[kept]) & set(groups[held])


def test_a_classic_set_keeps_plain_folds_though_it_has_equal_rows(shared):
    data = load_dataset("genbase", DataOptions(root=shared / "data" / "tabular"))

    assert equal_inputs(data.inputs).max() + 1 < len(data)
    assert data.groups_digest is None
    assert train_and_test(data, 2, 5, data.together)[1].tolist() == sorted(permutation(len(data), 0, "folds")[2::5])


def test_files_of_one_name_are_known_by_their_folders(cli):
    for folder, jitter in (("north", 0.1), ("south", 0.2)):
        Path(folder).mkdir()
        ratings(jitter).to_csv(f"{folder}/data.csv", index=False)

    done = cli("run", "--dataset=north/data.csv,south/data.csv", "--labels=tag_*", "--method=ridge", "--noise=none")

    assert all(f"mean mAP on {folder}/data.csv" in done.out for folder in ("north", "south"))
    assert "2 runs trained again" in cli("verify", "--rerun", 2).out


def test_files_of_one_name_take_their_own_sections():
    sections = {"north/data.csv": {"labels": "a"}, "south/data": {"labels": "b"}}

    suite = load_suite(None, dataset=["sets/north/data.csv", "sets/south/data.csv", "east/data.csv"], datasets=sections)

    assert [suite.section(name).labels for name in suite.dataset] == ["a", "b", None]


def test_a_named_set_refuses_a_group_column():
    with pytest.raises(pmlbench.InputError, match="no column for --group"):
        pmlbench.run(dataset="digits", group="writer")


def test_leaving_groups_out_in_closed_form_equals_fitting_without_them(features, candidates):
    groups, Z, Y = np.random.default_rng(0).integers(30, size=120), features.astype(float), candidates.astype(float)
    expected = Y - cross_val_predict(Ridge(5), Z, Y, groups=groups, cv=LeaveOneGroupOut())
    Z -= Z.mean(axis=0)
    eigenvalues, vectors = np.linalg.eigh(Z.T @ Z)
    given = Z @ vectors, Y - Ridge(5).fit(Z, Y).predict(Z), 1 / (eigenvalues + 5)

    np.testing.assert_allclose(held_out_residuals(*map(torch.tensor, given), True, groups), expected, atol=1e-4)


@pytest.mark.parametrize("method", ["ridge", "kernel-ridge", "pml-ni", "pml-em", "pml-em2"])
def test_copies_of_the_rows_do_not_make_a_method_trust_itself(method):
    draws = np.random.default_rng(0)
    features = draws.normal(size=(500, 150))
    labels = (features[:, :4] * 2 + draws.logistic(size=(500, 4)) > 2).astype(int)
    for copies in (1, 3):
        train = {"X_train": features[:200].repeat(copies, 0), "Y_train": labels[:200].repeat(copies, 0)}
        np.savez(f"{copies}.npz", **train, X_test=features[200:], Y_test=labels[200:])

    once, thrice = (pmlbench.run(dataset=f"{n}.npz", method=method, noise="none", seeds=2).brier.mean() for n in (1, 3))

    assert thrice < 1.1 * once
