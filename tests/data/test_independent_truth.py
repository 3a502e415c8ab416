"""The real sets whose truth is independent of their candidates: their rules on made-up exports, and their folds."""

import io
import json
import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from pmlbench.data.lists import records
from pmlbench.data.sources import DataOptions, load_dataset, sources
from pmlbench.data.table import TableOptions
from pmlbench.errors import InputError
from pmlbench.protocol.splits import train_and_test

# True labels that are no candidates, as they were counted with other tools.
KNOWN = {"conll-crowd": 638, "ontonotes-rules": 532, "drug-indications": 0, "llm-restaurants": 182}


def rows_of(name, *exports):
    return [(row.columns["text"], row.candidates, row.truth) for row in sources.get(name)().rows(exports)]


@pytest.mark.parametrize("name", KNOWN)
def test_true_labels_stay_outside_the_candidates(shared, name):
    data = load_dataset(name, DataOptions(root=shared / "data"))

    assert (data.labels > data.candidates).sum() == KNOWN[name]


@pytest.mark.parametrize(
    ("name", "key"),
    [
        ("conll-crowd", lambda row, line: line["doc"]),
        ("ontonotes-rules", lambda row, line: row // 100),
        ("drug-indications", lambda row, line: line["text"]),
    ],
)
def test_a_group_stays_in_one_fold(shared, name, key):
    data = load_dataset(name, DataOptions(root=shared / "data"))
    keys = np.array([key(*line) for line in enumerate(records(shared / "data" / "real" / name / "table.csv"))])

    for seed in range(5):
        train, test = train_and_test(data, seed, 5, data.together)
        assert not set(keys[train]) & set(keys[test])
        assert 0.15 < len(test) / len(data) < 0.25


def test_group_none_splits_single_rows(shared):
    options = DataOptions(root=shared / "data", table=TableOptions(group="none"))

    assert load_dataset("conll-crowd", options).groups_digest is None


def test_another_sets_table_in_the_data_root_is_not_taken_for_this_one(shared):
    shutil.copy(shared / "data" / "real" / "llm-restaurants" / "table.csv", ".")

    assert len(load_dataset("llm-restaurants", DataOptions(root=Path()))) == 1653
    with pytest.raises(InputError, match="conll-crowd was not found"):
        load_dataset("conll-crowd", DataOptions(root=Path()))


def test_workers_are_aligned_with_the_experts_by_character():
    files = {
        "ground_truth/a.txt": "\nNew B-LOC\nYork I-LOC\n\nJos\xe9 B-PER\nleft O\n",
        "mturk_train_data/ONE/a.txt": "NewYork/LOC B-ORG\nJos\xe9 O\n\nleft B-MISC\n",
        "mturk_train_data/TWO/a.txt": "New B-LOC\nYork O\n\nJos\xe9 O\nleft O\n",
        "mturk_train_data/THREE/a.txt": "Old O\nYork O\n\nJos\xe9 B-PER\nleft O\n",
        "ground_truth/b.txt": "Unjudged O\n",
    }
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, text in files.items():
            archive.writestr(f"task1/val/{name}", text.encode("latin-1"))

    assert rows_of("conll-crowd", buffer.getvalue()) == [
        ("New York", {"LOC", "ORG"}, {"LOC"}),
        ("José left", {"MISC"}, {"PER"}),
    ]


def test_ontonotes_drops_the_bible_and_rare_labels():
    def sentence(*truth):
        spans = [[0, 1, kind] for kind in truth]
        return {"data": {"text": ["a", "b"]}, "label": spans, "weak_labels": [[], [[0, 1, "LAW"], [1, 2, "GPE"]]]}

    export = {str(number): sentence("GPE") for number in (*range(632, 643), 2421)} | {"2422": sentence("LAW")}

    table = sources.get("ontonotes-rules")().derive([json.dumps(export).encode()])["table.csv"].decode().split()

    assert "".join(table) == "id,text,candidates,truth" + "".join(f"{n},ab,GPE,GPE" for n in range(632, 642)) + (
        "2422,ab,GPE,"
    )


def test_only_a_drug_that_modifies_a_disease_is_true_of_it():
    drugs = b"drugbank_id\tname\tdescription\nDB1\tOne\tIt heals.\nDB2\tTwo\tUnlisted.\n"
    pairs = b"drugbank_id\tdisease\tcategory\nDB1\tgout\tDM\nDB1\tasthma\tSYM\nDB1\tanemia\tNOT\n"

    assert rows_of("drug-indications", drugs, pairs) == [("It heals.", {"gout", "asthma", "anemia"}, {"gout"})]


def test_a_sentence_has_the_aspects_of_every_run_and_needs_them_all():
    def answer(text, aspect):
        return {"text": text, "pred_label": [["it", aspect, "positive"]], "tuple_list": [["it", "food", "positive"]]}

    runs = [answer("Good.", "drinks"), answer("Only here.", "food")], [answer("Good.", "service")]

    assert rows_of("llm-restaurants", *map(json.dumps, runs)) == [("Good.", {"drinks", "service"}, {"food"})]
