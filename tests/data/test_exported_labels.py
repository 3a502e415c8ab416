"""Labels as annotation tools and hubs export them: joined, mapped, numbered by metadata, or as raters' votes."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

import pmlbench
from pmlbench.data.table import TableOptions
from pmlbench.data.unlabelled import read_texts
from pmlbench.errors import InputError

NAMES, TEXTS = ["food", "price", "staff"], ["soup", "bill", "host", "menu"]
VOTES = np.array([[2, 0, 0], [0, 3, 1], [2, 2, 0], [0, 0, 0]])
LABELS = (VOTES > 0).astype(int)
CHANGES = np.array([[-1, 1, 0], [0, -1, 0], [0, 0, 0], [0, 0, 1]])


def save(name, **columns):
    frame = pd.DataFrame({"text": TEXTS, **columns})
    if name.endswith(".jsonl"):
        frame.to_json(name, orient="records", lines=True)
    elif name.endswith(".parquet"):
        frame.to_parquet(name)
    else:
        frame.to_csv(name, index=False, **({"sep": ";", "decimal": ","} if "comma" in name else {}))


def clean(table, name):
    Path(name).write_bytes(table.rewrite(CHANGES)[Path(name)])


def one_column(cells, **options):
    return pmlbench.read_table(pd.DataFrame({"text": "soup", "labels": cells}), text="text", **options)


@pytest.mark.parametrize("mark", ["#", "/", "+", " & ", "::", "_", "、", "\t"])
def test_joined_labels_are_refused_with_a_separator_that_reads_and_cleans_them(mark):
    save("a.csv", labels=["food", f"staff{mark}price", f"price{mark}food", "staff"])
    separator = mark.strip()[:1] or "tab"

    with pytest.raises(InputError, match=f"line [34].*--separator '?[{separator}]"):
        pmlbench.read_table("a.csv", text="text")
    table = pmlbench.read_table("a.csv", text="text", separator=separator)
    Path("a.csv").write_bytes(table.rewrite(1 - 2 * table.labels)[Path("a.csv")])

    assert table.labels.tolist() == [[1, 0, 0], [0, 1, 1], [1, 1, 0], [0, 0, 1]]
    assert np.array_equal(pmlbench.read_table("a.csv", text="text", separator=separator).labels, 1 - table.labels)


@pytest.mark.parametrize("cells", [["a#b", "b#c"], ["fine food", "fine food#price"], ["food, drink#price", "price"]])
def test_joined_labels_are_noticed_where_few_stand_alone(cells):
    with pytest.raises(InputError, match="--separator '#'"):
        one_column(cells)


@pytest.mark.parametrize(
    "cells",
    [["C", "C#", "C++", "F#"], ["AC/DC", "I/O"], ["non-toxic", "severe_toxic", "toxic"], ["FOOD#PRICE", "WINE#PRICE"]],
)
def test_a_mark_within_a_name_joins_nothing(cells):
    assert one_column(cells).label_names == tuple(cells)


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv"])
@pytest.mark.parametrize("answer", ["reject", "ignore"])
@pytest.mark.parametrize("drop", [None, "answer"])
def test_labels_that_prodigy_did_not_accept_are_refused(name, answer, drop):
    save(name, label=["food", "price", "staff", "food"], answer=["accept", answer, "accept", "accept"])

    with pytest.raises(InputError, match=f'line [23], column "answer": found "{answer}".*accepted labels'):
        pmlbench.read_table(name, "label", text="text", drop=drop)


def test_choices_that_prodigy_accepted_are_read():
    save("a.jsonl", accept=[[NAMES[at] for at in np.flatnonzero(row)] for row in LABELS], answer="accept")

    assert np.array_equal(pmlbench.read_table("a.jsonl", "accept", text="text").labels, LABELS)


def save_classes(name, cells, feature):
    metadata = {"huggingface": json.dumps({"info": {"features": {"labels": feature}}})}
    parquet.write_table(pa.table({"text": TEXTS, "labels": cells}, metadata=metadata), name)


CLASSES = {"_type": "ClassLabel", "names": ["joy", "anger", "calm"]}


@pytest.mark.parametrize(
    "feature", [[CLASSES], *({"_type": kind, "feature": CLASSES} for kind in ("Sequence", "List"))]
)
@pytest.mark.parametrize("cells", [[[0], [2, 1], [0, 1], []], LABELS.tolist()], ids=["numbers", "vectors"])
def test_class_labels_have_the_names_and_order_of_the_metadata(feature, cells):
    save_classes("a.parquet", cells, feature)

    clean(table := pmlbench.read_table("a.parquet", text="text"), "a.parquet")

    cleaned = pmlbench.read_table("a.parquet", text="text")
    assert table.label_names == cleaned.label_names == ("joy", "anger", "calm")
    assert (table.labels.tolist(), cleaned.labels.tolist()) == (LABELS.tolist(), (LABELS + CHANGES).tolist())


@pytest.mark.parametrize(
    ("cells", "feature", "expected"),
    [([[0, 1]] * 4, [CLASSES], [[1, 1, 0]] * 4), ([1, 0, 1, 1], CLASSES, np.eye(3)[[1, 0, 1, 1]].tolist())],
)
def test_a_class_that_no_row_has_is_a_label(cells, feature, expected):
    save_classes("a.parquet", cells, feature)

    assert pmlbench.read_table("a.parquet", text="text").labels.tolist() == expected


@pytest.mark.parametrize(
    ("cell", "names", "message"),
    [([3], CLASSES["names"], 'test.parquet, row 1.*found "3".*0 to 2'), ([0], ["calm", "joy", "anger"], "differ")],
)
def test_classes_that_do_not_fit_the_metadata_are_refused(cell, names, message):
    save_classes("train.parquet", [[0]] * 4, [CLASSES])
    save_classes("test.parquet", [cell] * 4, [CLASSES | {"names": names}])

    with pytest.raises(InputError, match=message):
        pmlbench.read_table("train.parquet", text="text")


LOADERS = {
    "a.csv": pd.read_csv,
    "comma.csv": lambda path: pd.read_csv(path, sep=";", decimal=","),
    "a.jsonl": lambda path: pd.read_json(path, lines=True, precise_float=True),
    "a.parquet": pd.read_parquet,
}


@pytest.mark.parametrize("name", LOADERS)
@pytest.mark.parametrize("votes", [VOTES, VOTES * 1.0, VOTES / 4], ids=["counts", "floats", "shares"])
def test_any_vote_makes_a_candidate_and_cleaning_keeps_the_other_votes(name, votes):
    save(name, **dict(zip(NAMES, votes.T, strict=True)))
    table = pmlbench.read_table(name, candidates=-3, text="text")

    clean(table, name)

    assert np.array_equal(table.candidates, LABELS)
    assert np.array_equal(LOADERS[name](name)[NAMES], np.where(CHANGES, CHANGES > 0, votes))


@pytest.mark.parametrize("name", ["a.npz", "a.arff", "vectors.jsonl", "mappings.jsonl"])
def test_votes_are_read_and_cleaned_in_other_layouts(name):
    np.savez("a.npz", X=np.eye(4, 2), votes=VOTES)
    header = "".join(f"@attribute {one} {{3,2,1,0}}\n" for one in NAMES)
    rows = "".join(f"{text},{a},{b},{c}\n" for text, (a, b, c) in zip(TEXTS, VOTES, strict=True))
    Path("a.arff").write_text(f"@relation r\n@attribute text string\n{header}@data\n{rows}")
    save("vectors.jsonl", votes=VOTES.tolist())
    save("mappings.jsonl", votes=[dict(zip(NAMES, row, strict=True)) for row in VOTES.tolist()])
    options = {"candidates": -3 if name == "a.arff" else "votes", "text": None if name == "a.npz" else "text"}

    clean(table := pmlbench.read_table(name, **options), name)

    assert np.array_equal(table.candidates, LABELS)
    assert np.array_equal(pmlbench.read_table(name, **options).candidates, LABELS + CHANGES)


def test_training_rows_may_have_votes_and_only_test_rows_labels():
    Path("train.csv").write_text("x,v_a,v_b\n1,2,0\n2,0,3\n")
    Path("test.csv").write_text("x,y_a,y_b\n3,0,1\n")

    table = pmlbench.read_table("train.csv", "y_*", candidates="v_*")

    assert (table.candidates.tolist(), table.test_labels.tolist()) == ([[1, 0], [0, 1], [0, 1]], [[0, 1]])


@pytest.mark.parametrize(
    ("column", "options", "message"),
    [
        ([0, 1, 1], {"labels": -2}, 'row 1, column "b": found "2".*votes as --candidates'),
        ([0, -1, 1], {"candidates": -2}, 'row 2, column "a": found -1'),
        ([0, 1.5, 1], {"candidates": -2}, 'row 2, column "a": found 1.5'),
        ([0, None, 1], {"candidates": -2}, 'row 2, column "a": found no number'),
        ([31, 45, 28], {"candidates": -2}, 'column "a": this column is hardly ever 0'),
        ([0, 1, 1], {"candidates": "b"}, 'row 1, column "b": found "2"'),
    ],
)
def test_what_cannot_be_votes_is_refused(column, options, message):
    with pytest.raises(InputError, match=message):
        pmlbench.read_table(pd.DataFrame({"x": range(12), "a": column * 4, "b": [2, 0, 1] * 4}), **options)


def test_a_row_of_totals_is_not_taken_for_votes():
    Path("a.csv").write_text("text,a,b\n" + "soup,2,0\nbill,0,1\n" * 6 + "All,12,6\n")

    with pytest.raises(InputError, match=r"line 14.*adds up the votes"):
        pmlbench.read_table("a.csv", candidates=-2, text="text")


@pytest.mark.parametrize("name", ["a.jsonl", "a.csv", "a.parquet", "map.parquet"])
@pytest.mark.parametrize("kind", [float, bool])
@pytest.mark.parametrize("whole", [True, False], ids=["every label", "only those present"])
def test_mappings_are_read_cleaned_and_predicted_on(name, kind, whole):
    cats = [{one: kind(value) for one, value in zip(NAMES, row, strict=True) if value or whole} for row in LABELS]
    save(name, cats=cats)
    if name == "map.parquet":
        maps = pa.array([list(one.items()) for one in cats], pa.map_(pa.string(), pa.from_numpy_dtype(kind)))
        parquet.write_table(pa.table({"text": TEXTS, "cats": maps}), name)

    clean(table := pmlbench.read_table(name, "cats", text="text"), name)

    assert (list(table.label_names), table.labels.tolist()) == (NAMES, LABELS.tolist())
    assert np.array_equal(pmlbench.read_table(name, "cats", text="text").labels, LABELS + CHANGES)
    assert list(read_texts(Path(name), "text", TableOptions())[0].strings) == TEXTS


def test_a_mapping_keeps_a_label_that_no_row_has_and_keys_may_be_numbers():
    table = one_column([{"0": 1, "1": 1, "2": 0}] * 2)

    assert (table.label_names, table.labels.tolist()) == (("0", "1", "2"), [[1, 1, 0]] * 2)


@pytest.mark.parametrize(
    "cell", [{"a": 1}, {"a": 1, "b": None}, {"a": 1, "b": 0.7}, {"a": 1, "b": 10**400}, {"a": 1, "b": [1]}, ["a"], None]
)
def test_a_mapping_that_does_not_settle_every_label_is_refused(cell):
    with pytest.raises(InputError, match='row 2, column "labels"'):
        one_column([{"a": 0, "b": 1}, cell])


@pytest.mark.parametrize(
    ("encoding", "form"), [("utf-8", "{}\n{}\n"), ("windows-1252", "{}\n{}\n"), ("utf-8", "[{}, {}]")]
)
def test_half_a_surrogate_pair_is_replaced_when_read_and_kept_in_the_copy(encoding, form):
    first, second = r'{"text": "café \u4e2d \ud83d", "labels": [%s]}', r'{"text": "bill", "labels": ["b", "c\ude00"]}'
    Path("a.json").write_bytes(form.format(first % '"a"', second).encode(encoding))

    table = pmlbench.read_table("a.json", text="text")

    assert (table.features.strings[0], table.label_names) == ("café 中 \ufffd", ("a", "b", "c\ufffd"))
    copy = table.rewrite(np.array([[-1, 1, 0], [0, 0, 0]]))[Path("a.json")]
    assert copy.decode(encoding) == form.format(first % '"b"', second)


@pytest.mark.parametrize("name", ["a.parquet", "a.jsonl", "a.csv"])
def test_a_copy_without_changes_is_the_file_itself(name):
    save(name, labels=LABELS.tolist())

    assert pmlbench.read_table(name, text="text").rewrite(0 * CHANGES) == {Path(name): Path(name).read_bytes()}


def test_a_column_whose_class_0_means_yes_is_refused():
    save_classes("a.parquet", [0, 1, 1, 0], {"_type": "ClassLabel", "names": ["yes", "no"]})

    with pytest.raises(InputError, match='0 mean "yes"'):
        pmlbench.read_table("a.parquet", "labels", text="text")


@pytest.mark.parametrize(
    ("cells", "names"),
    [
        (["TCP/IP", "TCP", "UDP", "TCP/IP"], ("TCP", "TCP/IP", "UDP")),
        ([[0, 1], [2, 2], [1, 3], [0, 4]], ("0", "1", "2", "3", "4")),
    ],
)
def test_names_with_a_slash_and_ids_with_a_repeat_are_plain_labels(cells, names):
    save("a.jsonl", label=cells)

    assert pmlbench.read_table("a.jsonl", "label", text="text").label_names == names
