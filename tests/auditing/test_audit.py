import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn.datasets import make_blobs
from sklearn.metrics import average_precision_score
from sklearn.preprocessing import scale

import pmlbench

from audit_lists import lines, review
from builders import HOSTILE


def test_false_candidates_come_first_and_their_probabilities_are_honest(problem):
    features, labels, candidates = problem

    found = pmlbench.audit(features, candidates)

    true, probabilities = labels[candidates == 1], found.probabilities[candidates == 1]
    assert average_precision_score(1 - true, -probabilities) > 0.95
    assert probabilities.mean() == pytest.approx(true.mean(), abs=0.05)
    assert found.noise_rates == pytest.approx([0.2] * 4, abs=0.04)
    assert (found.cleaned(0.5) != labels).sum() < (candidates != labels).sum() / 3
    assert np.array_equal(found.cleaned(0), candidates)


def test_a_label_that_was_left_off_is_listed_as_likely(problem):
    features, labels, candidates = problem
    row = np.argmax(features @ features[labels[:, 0] == 1].mean(axis=0))
    candidates = candidates.copy()
    candidates[row, 0] = 0

    found = pmlbench.audit(features, candidates)

    assert found.probabilities[row, 0] > 0.9
    assert found.cleaned(0.5)[row, 0] == 0


def test_copies_share_a_fold_and_do_not_vouch_for_each_other():
    draws = np.random.default_rng(0)
    features = np.repeat(draws.normal(size=(100, 200)), 4, axis=0) + draws.normal(size=(400, 200)) / 20
    candidates = np.repeat(draws.random((100, 3)) < 0.4, 4, axis=0)  # nothing but the copies could predict these

    found = pmlbench.audit(features, candidates)

    assert (found.folds.reshape(100, 4) == found.folds[::4, None]).all()
    assert len(set(found.groups)) == 100
    assert all("predict it too poorly" in found.unjudged[label] for label in range(3))
    assert np.array_equal(found.cleaned(0.99), candidates)


@pytest.mark.parametrize(("burst", "stays_whole"), [(15, True), (30, False), (200, False)])
def test_a_burst_of_copies_does_not_part_other_copies(burst, stays_whole, caplog):
    draws = np.random.default_rng(0)
    originals = np.r_[np.arange(300), np.arange(100), [299] * burst]
    features = draws.normal(size=(300, 200))[originals] + draws.normal(size=(len(originals), 200)) / 10

    found = pmlbench.audit(features, features[:, :3] > 1)

    assert np.array_equal(found.folds[:100], found.folds[300:400])
    assert (len(set(found.folds[400:])) == 1) == stays_whole
    assert (f"{burst + 1} rows form tight groups" in caplog.text) != stays_whole


@pytest.mark.parametrize("spread", [1, 2])
def test_a_tight_class_is_not_hidden_in_one_fold(spread):
    features, classes = make_blobs([300, 300, 300, 100], 20, cluster_std=[4, 4, 4, spread], random_state=0)
    labels = np.eye(4, dtype=int)[classes]
    candidates = pmlbench.add_noise(labels, "uniform:0.2")

    found = pmlbench.audit(scale(features), candidates)

    assert len(set(found.folds[classes == 3])) == 5
    assert (found.cleaned(0.5) != labels).sum() < (candidates != labels).sum() / 20


def test_rows_with_few_features_are_not_chained_into_one_group():
    features = np.random.default_rng(0).normal(size=(1000, 2))

    found = pmlbench.audit(features, features > 1)

    assert np.bincount(found.folds).max() < 220


def test_labels_that_cannot_be_judged_keep_their_place_and_their_candidates(problem):
    features, _, candidates = problem
    candidates = np.column_stack([np.zeros(600), np.arange(600) < 4, np.ones(600), candidates])

    found = pmlbench.audit(features, candidates)

    assert list(found.unjudged) == [0, 1, 2]
    assert np.isfinite(found.probabilities[:, 3:]).all()
    assert np.array_equal(found.cleaned(0.99)[:, :3], candidates[:, :3])


def test_the_command_writes_every_file_and_leaves_its_input_alone(cli, table):
    before = Path("tags.csv").read_bytes()

    result = cli("audit", *table, "--threshold", 0.3)

    listed, given = lines("audit.csv"), pmlbench.read_table("tags.csv", -5)
    judged = [float(line["probability"]) for line in listed[:-3]]
    assert result.status == 0
    assert Path("tags.csv").read_bytes() == before
    assert (len(listed), judged) == (given.labels.sum(), sorted(judged))
    assert [(line["label"], line["probability"]) for line in listed[-3:]] == [("rare", "")] * 3
    assert {line["label"] for line in listed} == {"'=cat", HOSTILE, "c", "d", "rare"}
    cleaned = pmlbench.read_table("audit-cleaned/tags.csv", -5)
    assert (given.labels - cleaned.labels).sum() == sum(value < 0.3 for value in judged) > 100
    assert "fewer than 10" in lines("audit-labels.csv")[-1]["left_alone_because"]
    page = Path("audit.html").read_text(encoding="utf-8")
    assert all(
        words in page
        for words in ("<b>0.3</b>", "made consistently", "Left alone: it is a candidate on fewer", "&lt;i&gt;100%")
    )
    assert "<i>" not in page


def test_verdicts_are_fixed_whatever_the_model_thinks(cli, table):
    cli("audit", *table)
    doubted, trusted = review("seen.csv", ";", encoding="utf-16")
    before = pmlbench.read_table("tags.csv", -5)
    absent = np.flatnonzero(before.labels[:, 2] == 0)[0]
    Path("more.csv").write_text(f"row,label,verdict\n{absent + 1},C,add\n")

    result = cli("audit", *table, "--reviewed", "seen.csv", "--reviewed", "more.csv", "--out", "second")

    assert result.status == 0, result.err
    after = {(line["row"], line["label"]): line for line in lines("second/audit.csv")}
    outcomes = [after[line["row"], line["label"]] for line in (doubted, trusted)]
    assert [(line["kept"], line["verdict"]) for line in outcomes] == [("1", "true"), ("0", "false")]
    assert pmlbench.read_table("second/audit-cleaned/tags.csv", -5).labels[absent, 2] == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("row,label,verdict\n1,c,maybe", 'line 2: the verdict is "maybe"'),
        ("row,label,verdict\n601,c,true", "from 1 to 600"),
        ("row,label,verdict\n1,rare,true\n1,rare,false", "line 3: an earlier line"),
        ("row,label,verdict\n1,rarer,true", 'use "rare"'),
        ("name,label,verdict\nr999,c,true", 'no rows are named "r999"'),
        ("row,label\n1,c", "no header with"),
    ],
)
def test_a_bad_verdict_is_refused_with_its_line(cli, table, text, words):
    Path("seen.csv").write_text(text)

    result = cli("audit", *table, "--reviewed", "seen.csv")

    assert (result.status, words in result.err) == (2, True), result.err


def test_a_folder_of_images_gets_thumbnails_of_its_wrong_tags(cli):
    Path("photos").mkdir()
    draws, tags = np.random.default_rng(0), ["file,labels"]
    for number in range(90):
        pixels = draws.integers(128, size=(16, 16, 3), dtype=np.uint8)
        pixels[:, :8] += np.uint8(127 * (number % 2))
        Image.fromarray(pixels).save(f"photos/{number}.png")
        tags.append(f"{number}.png,{'plain;lit' if number == 4 else ['plain', 'lit'][number % 2]}")
    Path("photos/tags.csv").write_text("\n".join(tags))

    result = cli("audit", "photos", "--backbone", "random-patches")

    assert result.status == 0, result.err
    assert [lines("audit.csv")[0][key] for key in ("name", "label")] == ["4.png", "lit"]
    assert Path("audit.html").read_text(encoding="utf-8").count('"data:image/jpeg') == 90


def test_a_training_and_a_test_file_of_one_name_both_get_a_copy(cli, table):
    header, *rows = Path("tags.csv").read_text().splitlines()
    for split, own in {"train": rows[:500], "test": rows[500:]}.items():
        Path(split).mkdir()
        Path(split, "a.csv").write_text("\n".join([header, *own]))

    cli("audit", "train/a.csv", "--test-file", "test/a.csv", "--labels", -5)

    assert [len(lines(f"audit-cleaned/{split}/a.csv")) for split in ("train", "test")] == [500, 100]


def test_rows_keep_their_numbers_beside_a_broken_image_and_the_folder_stays_readable(cli):
    for number in range(1, 13):
        Image.fromarray(np.random.default_rng(number).integers(256, size=(8, 8, 3), dtype=np.uint8)).save(
            f"{number}.png"
        )
    Path("2.png").write_text("broken")
    Path("tags.csv").write_text("file,labels\n" + "".join(f"{number}.png,a\n" for number in range(1, 13)))
    Path("seen.txt").write_text("id,row,label,verdict\n1,10,a,false\n")
    command = "audit", ".", "--backbone", "random-patches", "--skip-broken", "--reviewed", "seen.txt"

    assert (cli(*command).status, cli(*command).status) == (0, 0)

    assert [(line["row"], line["name"]) for line in lines("audit.csv") if line["kept"] == "0"] == [("10", "10.png")]
    assert lines("audit-cleaned/tags.csv")[9] == {"file": "10.png", "labels": ""}


def test_without_a_threshold_only_verdicts_change_a_label(problem):
    features, _, candidates = problem
    verdicts, expected = np.full(candidates.shape, np.nan), candidates.copy()
    verdicts[:5] = expected[:5] = 1 - candidates[:5]

    assert np.array_equal(pmlbench.audit(features, candidates, verdicts=verdicts).cleaned(), expected)


def test_clean_dense_labels_are_ranked_and_all_kept(cli, shared):
    flags = shared / "data" / "tabular" / "flags.arff"

    result = cli("audit", flags)

    assert Path("audit-cleaned/flags.arff").read_bytes() == flags.read_bytes()
    assert "without 0 candidates, by verdicts only" in result.out
    assert float(lines("audit.csv")[0]["probability"]) < 0.5
    assert {line["kept"] for line in lines("audit.csv")} == {"1"}
    assert {line["removed"] for line in lines("audit-labels.csv")} == {"0"}
    assert "<b>0 are removed</b>" in Path("audit.html").read_text(encoding="utf-8")


def test_groups_and_the_copies_that_link_them_share_a_fold():
    features = np.random.default_rng(0).normal(size=(60, 200))
    features[3], features[6] = features[2], features[5] * 1.01  # which chains the first three patients
    patients = [f"p{row // 3}" for row in range(60)]

    found = pmlbench.audit(features, features[:, :2] > 0, groups=patients)

    expected = np.maximum(np.arange(60) // 3, 2)
    assert np.array_equal(found.groups[:, None] == found.groups, expected[:, None] == expected)
    assert len({*zip(expected, found.folds, strict=True)}) == 18
    assert set(found.folds) == set(range(5))


def test_rows_that_are_alike_by_chance_do_not_chain_all_groups_into_one(problem):
    features, _, candidates = problem

    found = pmlbench.audit(features, candidates, groups=np.arange(600) // 30)

    assert (found.folds.reshape(20, 30) == found.folds[::30, None]).all()
    assert np.bincount(found.folds).tolist() == [120] * 5


@pytest.mark.parametrize(
    ("groups", "words"),
    [([1] * 599, "600 values"), ([None] * 600, "missing"), (np.arange(600) % 3, "3 distinct rows or groups")],
)
def test_groups_that_cannot_make_folds_are_refused(problem, groups, words):
    with pytest.raises(pmlbench.InputError, match=words):
        pmlbench.audit(problem[0], problem[2], groups=groups)


def test_a_patients_rows_do_not_vouch_for_each_other(cli):
    draws, patients = np.random.default_rng(0), np.arange(400) // 4
    features = draws.normal(size=(100, 100))[patients] + draws.normal(size=(400, 100))  # alike, but no near-duplicates
    tags = (draws.random((100, 3)) < 0.3)[patients]  # which only the patient predicts
    header = ",".join(["patient", *(f"f{n}" for n in range(100)), "a", "b", "c"])
    np.savetxt("a.csv", np.c_[patients, features, tags], "%g", ",", header=header, comments="")

    for flag in ("drop", "group"):
        cli("audit", "a.csv", "--labels", -3, f"--{flag}", "patient", "--out", f"{flag}.csv")

    unpredictable = [Path(f"{flag}-labels.csv").read_text().count("too poorly") for flag in ("drop", "group")]
    assert unpredictable[0] == 0
    assert unpredictable[1] >= 2  # one label in about twelve seems predictable by chance
    assert "--group patient" in Path("group.html").read_text(encoding="utf-8")


def test_the_command_takes_a_method_and_its_page_repeats_it(cli, table):
    cli("audit", *table, "--folds", 2, "--out", "default.csv")

    result = cli("audit", *table, "--folds", 2, "--method", "pml-em2")
    refused = cli("audit", *table, "--method", "ridge", "--out", "refused.csv")

    assert result.status == 0
    assert lines("audit.csv") != lines("default.csv")
    assert "--method pml-em2" in Path("audit.html").read_text(encoding="utf-8")
    assert (refused.status, "cross_fit" in refused.err, Path("refused.csv").exists()) == (2, True, False)


def test_texts_that_were_cut_inside_an_emoji_are_audited_and_stay_as_they_are(cli):
    records = [{"text": f"soup {row} good \ud83d", "labels": ["food", "price"][row % 2 :]} for row in range(30)]
    Path("a.jsonl").write_text("\n".join(map(json.dumps, records)))
    Path("seen.csv").write_text("row,label,verdict\n1,food,false\n")

    result = cli("audit", "a.jsonl", "--text", "text", "--reviewed", "seen.csv")

    records[0]["labels"] = ["price"]
    assert result.status == 0, result.err
    assert [*map(json.loads, Path("audit-cleaned/a.jsonl").read_bytes().splitlines())] == records
    assert "soup 2 good" in Path("audit.html").read_text(encoding="utf-8")


def test_the_judge_takes_settings_from_the_shell_as_from_python(cli, features, candidates):
    np.savez("tags.npz", X=features, Y=candidates)

    assert cli("audit", "tags.npz", "--scaling=none", "--set=rounds=1", "--out=once.csv").status == 0
    unknown = cli("audit", "tags.npz", "--set=round=1")

    listed = np.sort(pd.read_csv("once.csv").probability)
    once, usual = (pmlbench.audit(features, candidates, settings=one).probabilities for one in ({"rounds": 1}, None))
    np.testing.assert_allclose(listed, np.sort(once[candidates == 1]), atol=1e-4)
    assert np.abs(listed - np.sort(usual[candidates == 1])).max() > 0.01
    assert (unknown.status, '"rounds"' in unknown.err) == (2, True)
