from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy
import torch
from PIL import Image
from scipy import sparse
from sklearn.neighbors import KNeighborsRegressor
from sklearn.preprocessing import normalize

import pmlbench
from pmlbench.method import fit_method
from pmlbench.models.training_data import holding_training_data

pytestmark = pytest.mark.filterwarnings("ignore:.*has silenced")


def problem(rows, width=7, labels=4, seed=0):
    draws = np.random.default_rng(seed)
    features = (draws.normal(size=(rows, width)) * draws.uniform(1, 3, width) + 1).astype(np.float32)
    true = (features - 1) @ draws.normal(size=(width, labels)) > 2
    return features, (true | (draws.random((rows, labels)) < 0.3)).astype(np.int32)


def shapes_in(path):
    """The shapes of a file's arrays. The one named "nest" is JSON."""
    return sorted(array.shape for key, array in safetensors.numpy.load_file(path).items() if key != "nest")


def fitted(name, features, candidates):
    deep = isinstance(pmlbench.create(name), pmlbench.DeepMethod)
    method = pmlbench.create(name, random_state=0, **{"epochs": 1} if deep else {})
    fit_method(method, features, candidates, candidates)
    return method


@pytest.mark.parametrize("name", pmlbench.list_methods())
def test_a_method_is_named_if_its_file_has_an_entry_for_each_training_row(name):
    features, candidates = problem(59)
    method = fitted(name, features, candidates)
    pmlbench.save(method, "model")

    # No other size of the problem or of a network is 59, nor the 48 that are left when a fifth is held out.
    arrays = safetensors.numpy.load_file("model").values()
    expected = any({59, 48} & {*array.shape} and array.any() for array in arrays)

    assert bool(holding_training_data(method, features, candidates)) == expected


def keeping(keep):
    @pmlbench.register("keeper")
    class Keeper(pmlbench.Method):
        accepts_sparse = True

        def fit(self, features, candidates):
            features, candidates = self.begin_fit(features, candidates)
            self.mean_, self.scale_ = features.mean(axis=0), np.linspace(1, 5, features.shape[1])
            self.kept_ = keep(self, features, candidates)
            return self

    return Keeper()


@pytest.mark.parametrize(
    "keep",
    [
        lambda _, rows, tags: rows[[5, 90, 31, 7]],
        lambda self, rows, tags: (rows[::7] - self.mean_) / self.scale_,
        lambda self, rows, tags: torch.tensor(rows[::7] * self.scale_).T,
        lambda _, rows, tags: normalize(rows[::3]).astype(np.float16),
        lambda _, rows, tags: sparse.csc_array(rows[10:30]),
        lambda _, rows, tags: rows[:20].tolist(),
        lambda _, rows, tags: dict.fromkeys(map(tuple, rows[:20])),
        lambda _, rows, tags: np.tanh(rows @ np.random.default_rng(0).normal(size=(7, 30)) / 9),
        lambda _, rows, tags: np.c_[rows, np.ones(len(rows))],
        lambda _, rows, tags: tags[::5].astype(bool),
        lambda _, rows, tags: 2 * tags.T - 1,
        lambda _, rows, tags: 0.1 + 0.8 * tags[20:],
        lambda _, rows, tags: sparse.csr_array(-3.0 * tags * (rows[:, :1] > 4)),
        lambda _, rows, tags: KNeighborsRegressor(algorithm="brute").fit(rows, tags),
    ],
)
def test_a_plugin_is_named_in_whatever_form_it_keeps_rows_or_tags(keep):
    features, candidates = problem(100)

    found = holding_training_data(keeping(keep).fit(features, candidates), features, candidates)

    assert {place.partition(".")[0] for place in found} == {"kept_"}


def test_a_deep_plugin_is_named_only_if_the_state_with_its_tokens_is_saved():
    tokens, candidates = np.random.default_rng(0).normal(size=(60, 4, 6)).astype(np.float32), problem(60)[1]

    @pmlbench.register("for-training")
    class ForTraining(pmlbench.DeepMethod):
        def setup(self, task):
            self.state_.bank = torch.tensor(tokens[::4].mean(axis=1))

    @pmlbench.register("for-predicting")
    class ForPredicting(ForTraining):
        def to_probabilities(self, scores):
            return super().to_probabilities(scores)

    found = [
        holding_training_data(kind(epochs=1).fit(tokens, candidates), tokens, candidates)
        for kind in (ForTraining, ForPredicting)
    ]

    assert found == [[], ["state.bank"]]


@pytest.mark.parametrize(("rows", "width", "labels"), [(30, 30, 4), (30, 7, 30), (40, 1, 6), (40, 2, 6), (12, 300, 3)])
@pytest.mark.parametrize("name", ["pml-em", "ridge"])
def test_weights_are_not_taken_for_rows_where_sizes_coincide(name, rows, width, labels):
    features, candidates = problem(rows, width, labels)

    assert holding_training_data(fitted(name, features, candidates), features, candidates) == []


def write_table(features, candidates):
    np.savez("data.npz", X=features, Y=candidates)
    return ["data.npz"]


def write_wide(features, candidates):
    np.savez("data.npz", X=np.pad(features, ((0, 0), (70_000, 0))), Y=candidates)
    return ["data.npz"]


def write_texts(features, candidates):
    lines = [f"sea sun code{row},{a},{b}" for row, (a, b, *_) in enumerate(candidates)]
    Path("data.csv").write_text("\n".join(["text,tag_a,tag_b", *lines]))
    return ["data.csv", "--text=text", "--labels=tag_*"]


def write_images(features, candidates):
    Path("images").mkdir(exist_ok=True)
    for row in range(len(features)):
        Image.fromarray(np.random.default_rng(row).integers(256, size=(16, 16, 3), dtype=np.uint8)).save(
            f"images/code{row}.png"
        )
    lines = [f"code{row}.png,{a},{b}" for row, (a, b, *_) in enumerate(candidates)]
    Path("images/labels.csv").write_text("\n".join(["image,a,b", *lines]))
    return ["images", "--backbone=random-patches", "--track=frozen"]


@pytest.mark.parametrize("write", [write_table, write_wide, write_texts, write_images])
def test_the_default_file_does_not_grow_with_the_rows_or_name_one(cli, write):
    features, candidates = problem(23)
    for name, copies in (("once", 1), ("more", 3)):
        more = np.concatenate([features + copy for copy in range(copies)])
        done = cli("fit", *write(more, np.tile(candidates, (copies, 1))), "--out", name)
        assert (done.status, "training rows or" in done.err + done.out) == (0, False)

    if write is not write_texts:  # whose vocabulary grows
        assert shapes_in("once") == shapes_in("more")
    assert not any({23, 69} & {*shape} for shape in shapes_in("once") + shapes_in("more"))
    assert b"code22" not in Path("more").read_bytes()


def test_fit_says_in_one_line_what_the_file_holds(cli):
    done = cli("fit", *write_table(*problem(23)), "--method", "ml-knn", "--out", "neighbours")

    (line,) = [line for line in done.err.splitlines() if "training rows or" in line]
    assert all(word in line for word in ("rows_", "candidates_", "neighbours"))
