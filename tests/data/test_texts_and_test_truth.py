"""Files whose input is a column of texts, and files with clean labels for their test rows alone."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.io import savemat

import pmlbench
from pmlbench.data.sources import DataOptions, load_dataset
from pmlbench.data.table import TableOptions

TEXTS = ['Rain, wind; and "sun"\nlater, maybe', "NA", "晴れ a|b", "see photo.jpg", "total"]


def load(path, **options):
    return load_dataset(Path(path), DataOptions(table=TableOptions(**options)))


@pytest.mark.parametrize("delimiter", ",;\t")
def test_texts_stay_as_typed_and_other_columns_are_reported(delimiter):
    frame = pd.DataFrame({"Review": TEXTS, "stars": range(5), "labels": ["a", "b", "a", "", "b"]})
    frame.to_csv("a.csv", sep=delimiter, index=False)

    data = load("a.csv", text="review")

    assert (data.inputs.strings, data.inputs.column) == (tuple(TEXTS), "Review")
    assert data.labels.tolist() == [[1, 0], [0, 1], [1, 0], [0, 0], [0, 1]]
    assert data.problems == ('the texts are the only input, so these columns are unused: "stars".',)


def test_a_string_attribute_is_a_column_of_texts():
    Path("a.arff").write_text(
        "@relation 'r -C 1'\n@attribute y {0,1}\n@attribute t string\n@data\n1,'it\\'s, so'\n0,?\n"
    )

    assert load("a.arff", text="t").inputs.strings == ("it's, so", "")


def test_a_stray_quotation_mark_swallows_no_rows():
    Path("a.csv").write_text('text,y\n"one,1\ntwo,0\nthe "third,1\n')

    with pytest.raises(pmlbench.InputError, match=r"line 2.*quotation marks"):
        load("a.csv", text="text", labels="y")


@pytest.fixture
def reviews():
    draws = np.random.default_rng(0)
    labels = (draws.random((120, 2)) < 0.3).astype(int)
    texts = [f"day {row}, {'sunny warm' * sun}\n{'rainy wet' * rain}" for row, (sun, rain) in enumerate(labels)]
    candidates = pmlbench.add_noise(labels, "uniform:0.2")
    pd.DataFrame({"my text": texts, "sun": candidates[:, 0], "rain": candidates[:, 1]}).to_csv("a.csv", index=False)
    return labels, candidates


@pytest.mark.usefixtures("reviews")
def test_a_column_of_texts_suggests_the_flag(cli):
    assert "--text 'my text'" in cli("inspect", "a.csv", "--labels", -2).err


@pytest.mark.usefixtures("in_process")
def test_every_command_takes_texts(cli, reviews):
    labels, candidates = reviews
    flags = "--text", "my text", "--labels", "sun,rain"
    Path("new.csv").write_text('my text\n"sunny, warm"\nrainy wet\n')
    Path("other.csv").write_text("id;body\nr1;rainy wet\n")

    results = [
        cli("run", "--dataset", "a.csv", *flags, "--method", "ridge", "--noise", "uniform:0.1", "--seeds", 1),
        cli("audit", "a.csv", *flags, "--threshold", 0.5),
        cli("fit", "a.csv", *flags, "--method", "ridge"),
        new := cli("predict", "model.safetensors", "new.csv"),
        other := cli("predict", "model.safetensors", "other.csv", "--text", "body"),
    ]

    assert [result.status for result in results] == [0] * 5, [result.err for result in results]
    assert pd.read_csv(io.StringIO(new.out), index_col=0).idxmax(axis=1).tolist() == ["sun", "rain"]
    assert pd.read_csv(io.StringIO(other.out), index_col=0).idxmax(axis=1).to_dict() == {"r1": "rain"}
    cleaned = load("audit-cleaned/a.csv", text="my text", labels=-2)
    assert cleaned.inputs.strings == load("a.csv", text="my text", labels=-2).inputs.strings
    assert (cleaned.labels != labels).sum() < (candidates != labels).sum() / 2
    assert "holds images, but the model takes texts" in cli("predict", "model.safetensors", "digits").err


def test_unquoted_commas_in_a_lone_column_of_texts_are_refused():
    Path("a.csv").write_text("text\nhello, you\ngood, day\n")

    with pytest.raises(pmlbench.InputError, match="line 2: found 2 cells"):
        load("a.csv", text="text")


ARFF = "@relation r\n" + "".join(f"@attribute {name} real\n" for name in ("x", "y_a", "y_b", "c_a", "c_b")) + "@data\n"
COLUMNS = {"labels": "y_*", "candidates": "c_*"}
LAYOUTS = {
    "two files of lists": ({"train.csv": "x,candidates\n1,a;b\n2,b\n", "test.csv": "labels,x\na,3\n"}, {}),
    "two files of columns": ({"train.csv": "x,c_b,c_a\n1,1,1\n2,1,0\n", "test.csv": "x,y_a,y_b\n3,1,0\n"}, COLUMNS),
    "one file": ({"a.csv": "x,split,candidates,labels\n1,train,a;b,\n2,train,b,\n3,test,a,a\n"}, {}),
    "arff": ({"train.arff": ARFF + "1,?,?,1,1\n2,?,?,0,1\n", "test.arff": ARFF + "3,1,0,1,0\n"}, COLUMNS),
    "matlab": ({"a.mat": None}, {"orientation": "rows"}),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_candidates_for_training_and_truth_for_testing(layout):
    files, options = LAYOUTS[layout]
    savemat("a.mat", {"X_tr": [[1], [2]], "train_p_target": [[1, 1], [0, 1]], "X_te": [[3]], "Y_te": [[1, 0]]})
    for name in filter(files.get, files):
        Path(name).write_text(files[name])

    data = load(next(iter(files)), **options)
    for path, content in data.rewrite(np.array([[-1, 0], [0, 0], [0, 1]])).items():
        path.write_bytes(content)

    assert (data.labels, data.test_rows.tolist(), data.test_labels.tolist()) == (None, [2], [[1, 0]])
    assert (data.inputs.tolist(), data.candidates.tolist()) == ([[1], [2], [3]], [[1, 1], [0, 1], [1, 0]])
    assert load(next(iter(files)), **options).candidates.tolist() == [[0, 1], [0, 1], [1, 1]]


def test_a_feature_that_one_file_lacks_is_refused():
    Path("train.csv").write_text("x,z,y\n1,2,1\n")
    Path("test.csv").write_text("x,y\n1,0\n")

    with pytest.raises(pmlbench.InputError, match=r'test\.csv has no column "z"'):
        load("train.csv", labels="y")
