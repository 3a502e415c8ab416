import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import torch
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import pmlbench
from pmlbench.method import fit_method
from pmlbench.models import archive

FORMATS = Path(__file__).parent / "formats"

pytestmark = pytest.mark.filterwarnings("ignore:.*has silenced")


def reloaded(model, **options):
    pmlbench.save(model, "model", **options)
    return pmlbench.load("model")


@pytest.mark.parametrize("name", pmlbench.list_methods())
def test_a_loaded_method_gives_identical_scores(name, features, candidates):
    deep = isinstance(pmlbench.create(name), pmlbench.DeepMethod)
    method = pmlbench.create(name, random_state=0, **{"epochs": 1} if deep else {})
    fit_method(method, features, candidates, candidates)

    loaded = reloaded(method, label_names=list("abcd"))

    assert np.array_equal(loaded.decision_function(features), method.decision_function(features))
    assert np.array_equal(loaded.predict_proba(features), method.predict_proba(features))
    assert (loaded.label_names_, loaded.get_params()) == (tuple("abcd"), method.get_params())


@pytest.mark.parametrize("path", sorted(FORMATS.glob("*/*.safetensors")), ids=lambda path: path.stem)
def test_a_model_of_every_released_format_still_gives_its_scores(path):
    sample = json.loads(path.with_name("expected.json").read_text())[path.stem]

    scores = pmlbench.load(path).decision_function(np.array(sample["inputs"], np.float32))

    np.testing.assert_allclose(scores, sample["scores"], atol=1e-4)


def test_every_method_has_a_sample():
    assert {path.stem for path in FORMATS.glob("*/*")} >= set(pmlbench.list_methods())
    assert (FORMATS / str(archive.FORMAT)).is_dir()


def test_a_pipeline_keeps_its_preprocessing(cli, features, candidates):
    pipeline = make_pipeline(StandardScaler(), pmlbench.create("pml-em")).fit(features * 50 + 9, candidates)
    np.savez("new.npz", X=features[:1])

    loaded = reloaded(pipeline, label_names=list("abcd"))

    assert np.array_equal(loaded.predict_proba(features), pipeline.predict_proba(features))
    header, line = cli("predict", "model", "new.npz").out.split()
    assert header == '"row","a","b","c","d"'
    np.testing.assert_allclose([*map(float, line.split(",")[1:])], pipeline.predict_proba(features[:1])[0], atol=1e-6)


def test_pml_cd_loads_without_its_calibrators_file(features, candidates):
    Path("own").write_bytes(pmlbench.create("pml-cd").files()["calibrator"].read_bytes())
    method = pmlbench.create("pml-cd", calibrator="own", epochs=1).fit(features, candidates)
    pmlbench.save(method, "model")
    Path("own").unlink()

    assert np.array_equal(pmlbench.load("model").decision_function(features), method.decision_function(features))


def wrapping(estimator):
    @pmlbench.register("wrapper")
    class Wrapper(pmlbench.Method):
        def fit(self, features, candidates):
            self.inner_ = estimator.fit(*self.begin_fit(features, candidates))
            return self

        def decision_function(self, features):
            return self.inner_.predict(features)

    return Wrapper()


def test_a_plugin_may_hold_an_estimator_made_of_arrays(features, candidates):
    method = wrapping(Ridge()).fit(features, candidates)

    assert np.array_equal(reloaded(method).decision_function(features), method.decision_function(features))


def test_what_needs_pickle_is_refused_by_name_and_an_earlier_file_stays(features, candidates):
    Path("model").write_text("earlier")

    with pytest.raises(pmlbench.InputError, match=r"inner_.*tree_ is a Tree.*without pickle"):
        pmlbench.save(wrapping(RandomForestRegressor(2)).fit(features, candidates), "model")

    assert Path("model").read_text() == "earlier"


@pytest.mark.parametrize("in_state", [True, False])
def test_a_deep_plugin_that_predicts_from_its_state_is_kept_whole_or_refused(in_state, features, candidates):
    @pmlbench.register("shifted")
    class Shifted(pmlbench.DeepMethod):
        def setup(self, task):
            (self.state_ if in_state else self).prior_ = task.candidates.mean(dim=0)

        def decision_function(self, inputs):
            return super().decision_function(inputs) - (self.state_ if in_state else self).prior_.numpy()

    method = Shifted(epochs=1).fit(features, candidates)

    if in_state:
        assert np.array_equal(reloaded(method).decision_function(features), method.decision_function(features))
    else:
        with pytest.raises(pmlbench.InputError, match="state_"):
            reloaded(method)


def test_saving_and_loading_draw_no_random_number(features, candidates):
    method, before = pmlbench.create("bce", epochs=1).fit(features, candidates), torch.get_rng_state()

    reloaded(method)

    assert torch.equal(torch.get_rng_state(), before)


def test_an_unfitted_method_is_refused():
    with pytest.raises(pmlbench.InputError, match="has not been fitted"):
        pmlbench.save(pmlbench.create("bce"), "model")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda content: content[:-9], "damaged"),
        (lambda content: content[:-1] + b"?", "damaged"),
        (lambda content: safetensors.numpy.save({"w": np.ones(2)}), "no pmlbench model"),
        (lambda content: content.replace(b'"pmlbench_model":"3"', b'"pmlbench_model":"9"'), "upgrade pmlbench"),
    ],
)
def test_a_damaged_foreign_or_newer_file_is_refused(spoil, words, features, candidates):
    pmlbench.save(pmlbench.create("ridge").fit(features, candidates), "model")
    Path("model").write_bytes(spoil(Path("model").read_bytes()))

    with pytest.raises(pmlbench.InputError, match=words):
        pmlbench.load("model")


def test_a_folder_is_no_model_file(features, candidates):
    Path("models").mkdir()

    with pytest.raises(pmlbench.InputError, match="models is a folder"):
        pmlbench.save(pmlbench.create("ridge").fit(features, candidates), "models")
    with pytest.raises(pmlbench.InputError, match="models is a folder"):
        pmlbench.load("models")


def test_a_file_can_name_no_class_but_an_estimator():
    model = {"sklearn": ["pathlib", "Path", {"dict": []}]}
    archive.write(Path("model"), {"pmlbench": pmlbench.__version__, "model": model}, {})

    with pytest.raises(pmlbench.InputError, match=r"needs pathlib\.Path"):
        pmlbench.load("model")


def test_a_pipeline_that_imputes_and_encodes_a_data_frame(cli, features, candidates):
    frame = pd.DataFrame(features).add_prefix("f").assign(kind=["x", "y", "z"] * 40)
    steps = make_column_transformer((OneHotEncoder(), ["kind"]), (SimpleImputer(), ["f0"]), remainder="passthrough")
    pipeline = make_pipeline(steps, pmlbench.create("ridge")).fit(frame, candidates)

    assert np.array_equal(reloaded(pipeline).predict_proba(frame), pipeline.predict_proba(frame))
    frame.to_csv("new.csv", index=False)
    assert "encodes text itself" in cli("predict", "model", "new.csv").err


def test_a_method_of_another_version_loads_with_a_warning(features, candidates):
    method = wrapping(Ridge()).fit(features, candidates)
    pmlbench.save(method, "model")
    type(method).version = 2

    with pytest.warns(UserWarning, match="version 1 of wrapper"):
        pmlbench.load("model")
