"""Reading the column by which rows stay together in a split."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import pmlbench
from pmlbench.data.table import TableOptions
from pmlbench.data.unlabelled import read_features
from pmlbench.errors import InputError

FRAME = pd.DataFrame({"x": [0.5, 1.5, 4.5, 2.5], "a": [1, 0, 1, 0], "b": [0, 1, 1, 0], "who": [9, 3, 9, 5]})


def write_arff(frame, path, kind="numeric"):
    kinds = {"x": "numeric", "a": "{0,1}", "b": "{0,1}", "who": kind}
    header = "".join(f"@attribute {name} {kinds[name]}\n" for name in frame)
    Path(path).write_text(f"@relation r\n{header}@data\n{frame.to_csv(header=False, index=False, na_rep='?')}")


WRITERS = {
    "a.csv": lambda frame, path: frame.to_csv(path, index=False),
    "a.parquet": lambda frame, path: frame.to_parquet(path),
    "a.jsonl": lambda frame, path: frame.to_json(path, orient="records", lines=True),
    "numeric.arff": write_arff,
    "string.arff": lambda frame, path: write_arff(frame, path, "string"),
    "nominal.arff": lambda frame, path: write_arff(frame, path, "{3,5,7,9}"),
}


@pytest.mark.parametrize("name", WRITERS)
def test_groups_are_shared_with_the_test_file_and_are_no_feature_or_label(name):
    WRITERS[name](FRAME, name)
    WRITERS[name](FRAME.assign(who=[7, 5, 7, 9]), f"other-{name}")

    table = pmlbench.read_table(name, -2, group="who", test_file=f"other-{name}")

    assert table.groups.tolist() == [0, 1, 0, 2, 3, 2, 3, 0]
    assert (table.feature_names, table.label_names) == (("x",), ("a", "b"))


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("columns", [["x"], ["who", "x"]])
def test_new_rows_are_read_with_or_without_the_group_column(name, columns):
    WRITERS[name](FRAME, name)
    WRITERS[name](FRAME[columns], f"new-{name}")
    schema = pmlbench.read_table(name, "a,b", group="who").schema

    assert read_features(Path(f"new-{name}"), schema, TableOptions())[0].tolist() == FRAME[["x"]].values.tolist()


@pytest.mark.parametrize("name", WRITERS)
def test_a_row_without_a_group_and_an_unknown_column_are_refused(name):
    WRITERS[name](FRAME.assign(who=pd.array([9, 3, None, 5], "Int64")), name)

    with pytest.raises(InputError, match=r'(line|row) \d+, \w+ "who": found nothing, but --group'):
        pmlbench.read_table(name, "a,b", group="who")
    with pytest.raises(InputError, match=r'unknown column "whom"; use "who".*--group'):
        pmlbench.read_table(name, "a,b", group="whom")


def test_a_data_frame_may_be_grouped_by_its_texts():
    frame = pd.DataFrame({"text": ["b", "a", "b"], "labels": ["x", "y", "x"]})

    assert pmlbench.read_table(frame, text="text", group="text").groups.tolist() == [0, 1, 0]


def test_spellings_of_one_value_are_one_group():
    frame = pd.DataFrame({"x": 1, "labels": "a", "who": ["Zoé Li", "zoe\u0301  li", 7, 7.0, "07"]})

    assert pmlbench.read_table(frame, group="who").groups.tolist() == [0, 0, 1, 1, 2]


def test_a_test_file_must_have_the_group_column():
    FRAME.to_csv("train.csv", index=False)
    FRAME.drop(columns="who").to_csv("test.csv", index=False)

    with pytest.raises(InputError, match=r'test\.csv has no column "who"'):
        pmlbench.read_table("train.csv", "a,b", group="who")


@pytest.mark.parametrize("name", ["a.npz", "a.svm"])
def test_formats_without_columns_refuse_a_group(name):
    np.savez("a.npz", X=np.eye(3), Y=np.ones((3, 2)))
    Path("a.svm").write_text("0 1:0.5\n1 2:1\n")

    with pytest.raises(InputError, match="leave out --group"):
        pmlbench.read_table(name, group="who")
