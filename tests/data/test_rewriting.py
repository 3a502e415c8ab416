"""A cleaned copy reads as the changed labels, and differs from its original in nothing else."""

import json
import shutil
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from scipy import sparse
from scipy.io import loadmat, savemat, whosmat

from pmlbench.data.sources import DataOptions, load_dataset
from pmlbench.data.table import TableOptions
from pmlbench.data.usable import usable

from builders import save_npz, save_v73

CHANGES = np.array([[-1, 0], [1, 0], [0, -1]])  # to the labels [[1, 0], [0, 1], [1, 1]]
ARFF = "% note\n@relation 'r -C 2'\n@attribute a {0,1}\n@attribute b {0,1}\n@attribute f real\n@data\n"


def load(path, **options):
    return load_dataset(Path(path), DataOptions(table=TableOptions(**options)))


def copy_of(data, changes, name, **options):
    Path("out").mkdir(exist_ok=True)
    for own, content in data.rewrite(changes).items():
        Path("out", own.name).write_bytes(content)
    return load(Path("out", name), **options)


@pytest.mark.parametrize(
    ("before", "after", "options"),
    [
        ("f,a,b\n1.50,1,0\n2,0,1\n3,1,1\n", "f,a,b\n1.50,0,0\n2,1,1\n3,1,0\n", {"labels": -2}),
        (
            'Title\nf; a; b;\n"1,5"; Yes; no;\n\n2; No; yes;\n3; "Yes"; yes;',
            'Title\nf; a; b;\n"1,5"; No; no;\n\n2; Yes; yes;\n3; "Yes"; no;',
            {"labels": "a,b"},
        ),
        ("f,a,b\n1,x,\n2,,x\n3,x,x\n", "f,a,b\n1,,\n2,x,x\n3,x,\n", {"labels": -2}),
        ("1 1 -1\n2  -1 1\n3 1 1\n", "1 -1 -1\n2  1 1\n3 1 -1\n", {"labels": -2, "header": 0}),
        ('f,n,a,b\n1,"é\nb",1,0\n2,c,0,1\n3,c,1,1\n', 'f,n,a,b\n1,"é\nb",0,0\n2,c,1,1\n3,c,1,0\n', {"labels": -2}),
        ("f,labels\n1,a\n2,B\n3,A; b\n", "f,labels\n1,\n2,B; a\n3,A\n", {}),
        ('f,labels\n1,a\n2,b\n3,"a,b"\n', 'f,labels\n1,\n2,"b,a"\n3,"a"\n', {}),
        ("f\tlabels\n1\t['a']\n2\t['b']\n3\t['a', 'b']\n", "f\tlabels\n1\t[]\n2\t['b', 'a']\n3\t['a']\n", {}),
        ("f,labels\n1,[1 0]\n2,[0 1]\n3,[1 1]\n", "f,labels\n1,[0 0]\n2,[1 1]\n3,[1 0]\n", {}),
        (
            "f,labels,candidates\n1,a,a\n2,b,b\n3,b,a|b\n",
            "f,labels,candidates\n1,a,\n2,b,b|a\n3,b,a\n",
            {},
        ),
        ("0 1:1\n1 2:1 # note\n0,1 1:2\n", " 1:1\n1,0 2:1 # note\n0 1:2\n", {}),
        (ARFF + "1, 0, 1.50\n0,1,2 % two\n1,1,?\n", ARFF + "0, 0, 1.50\n1,1,2 % two\n1,0,?\n", {}),
        (ARFF + "{0 1,2 5}\n{1 1}\n{0 1,1 1}\n", ARFF + "{0 0,2 5}\n{0 1,1 1}\n{0 1,1 0}\n", {}),
    ],
    ids=range(13),
)
@pytest.mark.parametrize(
    ("encoding", "end"), [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r"), ("cp1252", "\n")]
)
def test_only_the_changed_cells_of_a_text_file_differ(before, after, options, encoding, end):
    Path("data.txt").write_bytes(before.replace("\n", end).encode(encoding))

    files = load("data.txt", **options).rewrite(CHANGES)

    assert files == {Path("data.txt"): after.replace("\n", end).encode(encoding)}


def test_a_test_file_with_its_columns_in_another_order_is_changed_in_the_right_ones():
    Path("a-train.csv").write_text("f,a,b\n1,1,0\n2,0,1\n")
    Path("a-test.csv").write_text("b;f;a\n1;3;1\n")

    files = load("a-train.csv", labels="a,b").rewrite(CHANGES)

    assert files == {Path("a-train.csv"): b"f,a,b\n1,0,0\n2,1,1\n", Path("a-test.csv"): b"b;f;a\n0;3;1\n"}


@pytest.mark.parametrize("save", [savemat, partial(savemat, format="4"), save_v73, save_npz])
@pytest.mark.parametrize("form", [np.uint8, lambda y: 2 * y.T - 1, lambda y: sparse.csc_array(y.T.astype(float))])
def test_a_matrix_file_keeps_its_other_matrices(save, form):
    labels = np.array([[1, 0], [0, 1], [1, 1]])
    save("data.mat", {"data": np.arange(12.0).reshape(3, 4), "target": labels, "partial_labels": form(labels)})
    data = load("data.mat")

    copy = copy_of(data, CHANGES, "data.mat")

    assert copy.candidates.tolist() == (labels + CHANGES).tolist()
    assert (copy.labels.tolist(), copy.inputs.tolist()) == (labels.tolist(), data.inputs.tolist())
    assert copy.reading == data.reading


def test_a_matlab_file_keeps_its_types_and_its_structs():
    savemat("data.mat", {"X": np.ones((3, 4)), "Y": np.array([[1, 0], [0, 1], [1, 1]], bool), "about": {"by": "me"}})

    copy_of(load("data.mat"), CHANGES, "data.mat")

    assert whosmat("out/data.mat") == whosmat("data.mat")
    assert loadmat("out/data.mat", simplify_cells=True)["about"] == {"by": "me"}


@pytest.mark.parametrize("name", ["birds-train.arff", "medical.arff", "enron.mat", "bibtex.mat", "yeast_test.txt"])
def test_random_changes_to_a_real_file_read_back(shared, name):
    data = load(shared / "data" / "tabular" / name)
    changes = (1 - 2 * data.labels) * (np.random.default_rng(0).random(data.labels.shape) < 0.1)

    copy = copy_of(data, changes, name)

    assert np.array_equal(copy.labels, data.labels + changes)
    assert np.array_equal(copy.inputs, data.inputs)
    assert np.array_equal(copy.test_rows, data.test_rows)


def test_images_with_a_row_for_each_label_and_one_that_is_missing():
    for name in "xyz":
        Image.new("RGB", (4, 4)).save(f"{name}.png")
    Path("tags.csv").write_text("image,labels\ngone.png,a\nx.png,a\nz.png,a\ny.png,b\nz.png,b\n")

    data = usable(load("tags.csv"), skip_broken=True)

    assert data.row_names == ("x.png", "z.png", "y.png")
    expected = b"image,labels\ngone.png,a\nx.png,\nz.png,a\ny.png,b;a\nz.png,\n"
    assert data.rewrite(CHANGES[[0, 2, 1]]) == {Path("tags.csv"): expected}


def test_a_coco_file_keeps_the_outlines_of_the_labels_that_stay(shared):
    shutil.copy(next((shared / "data" / "samples" / "coco2014").rglob("*.json")), "coco.json")
    data = load("coco.json")
    changes = np.zeros_like(data.labels)
    changes[:, 0] = 1 - 2 * data.labels[:, 0]

    copy = copy_of(data, changes, "coco.json")

    before, after = (json.loads(Path(name).read_text())["annotations"] for name in ("coco.json", "out/coco.json"))
    assert np.array_equal(copy.labels, data.labels + changes)
    assert [one for one in after if one["category_id"] != 1] == [one for one in before if one["category_id"] != 1]
