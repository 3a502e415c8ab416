import io
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import timm
from PIL import Image
from safetensors.torch import save_file

import pmlbench
from pmlbench.models.fit_model import fit_model
from pmlbench.runner.suite import load_suite


@pytest.fixture
def frame(cli, features, candidates):
    """A table with an id, a nominal column and a gap, on which a model has been fitted."""
    frame = pd.DataFrame(features * 100 + 7, columns=list("stuvwxyz")).round(2)
    frame.insert(0, "id", [f"r{row}" for row in range(120)])
    frame["colour"], frame.loc[1, "t"] = np.array(["red", "green", "blue"])[candidates[:, :2].sum(axis=1)], np.nan
    frame[["a", "b", "c", "d"]] = candidates
    frame.to_csv("train.csv", index=False)
    assert cli("fit", "train.csv", "--labels", "-4").status == 0
    return frame


def predicted(cli, *arguments):
    result = cli("predict", "model.safetensors", *arguments)
    assert result.status == 0, result.err
    return pd.read_csv(io.StringIO(result.out), index_col=0)


def test_new_rows_need_no_labels_and_may_order_their_columns_otherwise(cli, frame):
    chosen = frame[frame["colour"] == "red"][:3]
    chosen[chosen.columns[9::-1]].to_csv("new.csv", index=False, sep=";", decimal=",")

    everything, new = predicted(cli, "train.csv"), predicted(cli, "new.csv")

    assert (list(new.columns), list(new.index)) == (list("abcd"), list(chosen["id"]))
    np.testing.assert_allclose(new, everything.loc[new.index], atol=1e-5)
    raw = pmlbench.read_table("train.csv", -4).features
    np.testing.assert_allclose(everything, pmlbench.load("model.safetensors").predict_proba(raw), atol=1e-6)
    assert predicted(cli, "train.csv", "--threshold", 0.3).equals((everything >= 0.3).astype(int))


def test_a_value_that_training_never_saw_is_missing_with_a_warning(cli, frame):
    frame.assign(colour="pink")[:2].to_csv("new.csv", index=False)
    frame.assign(colour=None)[:2].to_csv("gaps.csv", index=False)

    assert 'never saw "pink"' in cli("predict", "model.safetensors", "new.csv").err
    assert predicted(cli, "new.csv").equals(predicted(cli, "gaps.csv"))


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["predict", "model.safetensors", "short.csv"], 'no column "u"'),
        (["predict", "model.safetensors", "train.csv", "--out", "train.csv"], "is an input"),
        (["predict", "model.safetensors", ".", "--out", "train.csv"], "train.csv is already in ., which is an input"),
        (["predict", "model.safetensors", "photo.png"], "is an image, but the model takes a table"),
        (["predict", "model.safetensors", "train.csv", "--out", "photo.png"], "is an image's name"),
        (["fit", "train.csv", "--labels", "-4", "--out", "photo.png"], "is an image's name"),
        (["predict", "model.safetensors", "digits"], "holds images, but the model takes a table"),
        (["predict", "train.csv", "train.csv"], "no pmlbench model"),
        (["fit", "train.csv", "--labels", "-4", "--out", "train.csv"], "is an input"),
        (["fit", "train.csv", "--labels", "-4", "--method", "bce,asl"], "one name"),
    ],
)
def test_bad_input_is_named(cli, frame, arguments, words):
    frame.drop(columns="u").to_csv("short.csv", index=False)
    Image.new("RGB", (8, 8)).save("photo.png")

    result = cli(*arguments)

    assert (result.status, words in result.err) == (2, True), result.err


@pytest.mark.parametrize(
    ("train", "test"),
    [("birds-train.arff", "birds-test.arff"), ("flags.arff",) * 2, ("yeast_test.txt",) * 2, ("emotions.mat",) * 2],
)
def test_a_real_file_is_read_for_prediction_as_it_was_for_fitting(cli, shared, train, test):
    folder = shared / "data" / "tabular"
    shutil.copy(folder / test, "new")
    table = pmlbench.read_table(folder / train)

    assert cli("fit", folder / train, "--method", "ridge").status == 0

    rows = table.features if table.test_rows is None else table.features[table.test_rows]
    np.testing.assert_allclose(predicted(cli, "new"), pmlbench.load("model.safetensors").predict_proba(rows), atol=1e-6)


def test_a_test_split_is_not_fitted(table_file):
    assert fit_model(load_suite(dataset=table_file, method="pml-em"), 0, Path("model")).method.rows_ == 90


@pytest.mark.parametrize(("method", "track"), [("ridge", "frozen"), ("pml-em", "frozen"), ("bce", "finetune")])
def test_a_model_of_images_carries_its_backbone(cli, method, track):
    Path("photos").mkdir()
    for number in range(12):
        Image.fromarray(np.random.default_rng(number).integers(256, size=(20, 30, 3), dtype=np.uint8)).save(
            f"photos/{number:02}.png"
        )
    Path("photos/tags.csv").write_text("file,labels\n" + "".join(f"{n:02}.png,{'ab'[n % 2]}\n" for n in range(12)))
    save_file(timm.create_model("test_resnet").state_dict(), "test_resnet.safetensors")
    flags = {"backbone": "test_resnet.safetensors", "image_size": 32, "set": {"epochs": 1} if method == "bce" else {}}
    model = fit_model(load_suite(dataset="photos", method=method, track=track, **flags), 0, Path("model"))
    paths = sorted(Path("photos").glob("*.png"))

    pmlbench.save(model, "model.safetensors")
    Path("test_resnet.safetensors").unlink()

    assert np.array_equal(pmlbench.load("model.safetensors").decision_function(paths), model.decision_function(paths))
    assert list(predicted(cli, "photos").index) == [path.name for path in paths]
    np.testing.assert_allclose(predicted(cli, "photos/03.png"), model.predict_proba(paths)[3:4], atol=1e-3)


def test_a_model_takes_a_data_frame_with_its_files_columns(cli, frame):
    model = pmlbench.load("model.safetensors")

    np.testing.assert_allclose(model.predict_proba(frame.iloc[:, ::-1]), predicted(cli, "train.csv"), atol=1e-6)
    with pytest.raises(pmlbench.InputError, match='no column "u"'):
        model.predict_proba(frame.rename(columns={"u": "other"}))


@pytest.mark.parametrize("name", ["ridge", "pml-em"])
def test_a_method_fitted_on_data_frames_reads_and_writes_their_names(cli, name, features, candidates):
    frame = pd.DataFrame(features).add_prefix("feature")
    method = pmlbench.create(name).fit(frame, pd.DataFrame(candidates, columns=list("abcd")))
    pmlbench.save(method, "model.safetensors")
    frame.iloc[:, ::-1].to_csv("new.csv", index=False)

    result = predicted(cli, "new.csv")

    assert list(result.columns) == list("abcd")
    np.testing.assert_allclose(result, method.predict_proba(frame), atol=1e-5)
    with pytest.raises(pmlbench.InputError, match='column 1 is "feature7", but the method was fitted with "feature0"'):
        method.predict_proba(frame.iloc[:, ::-1])


def test_files_with_no_header_are_matched_only_where_that_is_certain(cli, features, candidates):
    for name, columns in {
        "train": [candidates, features],
        "bare": [features],
        "wider": [features[:, :1], features],
    }.items():
        np.savetxt(f"{name}.csv", np.hstack(columns), delimiter=",")
    Path("sparse.txt").write_text("0 1:0.5 3:1\n")
    cli("fit", "train.csv", "--labels", 4)

    assert predicted(cli, "bare.csv").equals(predicted(cli, "train.csv"))
    assert "takes 8 in order" in cli("predict", "model.safetensors", "wider.csv").err
    assert "could start at 0 or at 1" in cli("predict", "model.safetensors", "sparse.txt").err


def test_a_row_of_empty_cells_is_not_dropped_in_silence(cli, frame):
    frame.reindex([0, -1, 2]).to_csv("new.csv", index=False)

    assert "line 3 holds only empty cells" in cli("predict", "model.safetensors", "new.csv").err


def test_a_row_with_no_features_is_not_scored_in_silence(cli, frame):
    raw = pmlbench.read_table("train.csv", -4).features[:3]
    raw[2] = np.nan
    np.savez("new.npz", features=raw)
    pd.concat([frame[:2], pd.DataFrame({"id": ["checked in May"]})]).to_csv("new.csv", index=False)

    for name in ("new.csv", "new.npz"):
        assert "row 3 has no value for any feature" in cli("predict", "model.safetensors", name).err
    assert "no value" not in cli("predict", "model.safetensors", "train.csv").err


def test_a_line_of_units_that_hides_the_header_is_named(cli, frame):
    header, *rows = frame[:5].to_csv(index=False).splitlines()
    Path("new.csv").write_text("\n".join([header, ",".join(["cm"] * frame.shape[1]), *rows]))

    assert "--header if line 2 is not the header" in cli("predict", "model.safetensors", "new.csv").err


def test_fit_replaces_its_own_model_but_not_another_programs_weights(cli, table_file):
    safetensors.numpy.save_file({"weight": np.ones(3)}, "model.safetensors")

    refused = cli("fit", table_file, "--method", "ridge")

    assert (refused.status, list(safetensors.numpy.load_file("model.safetensors"))) == (2, ["weight"])
    assert [cli("fit", table_file, "--method", "ridge", "--out", "mine.safetensors").status for _ in "12"] == [0, 0]


def test_predict_replaces_its_earlier_predictions_and_no_other_file(cli, table_file):
    cli("fit", table_file, "--method", "ridge")
    Path("notes.csv").write_text("what,when\n")

    statuses = [
        cli("predict", "model.safetensors", table_file, "--out", name).status
        for name in ("a.csv", "a.csv", "notes.csv")
    ]

    assert (statuses, Path("notes.csv").read_text()) == ([0, 0, 2], "what,when\n")
