"""Real files, against the figures that were counted with other tools."""

import json

import numpy as np
import pytest

import pmlbench

KEYS = ("rows", "test_rows", "features", "labels", "positives", "candidates")
TABLES = {
    "YeastBP.mat": (6139, None, 6139, 217, 33990, 36375),
    "YeastCC.mat": (6139, None, 6139, 50, 8273, 8533),
    "emotions.mat": (593, None, 72, 6, 1108, None),
    "CAL500.mat": (502, None, 68, 174, 13074, None),
    "enron.mat": (1361 + 341, 341, 1001, 53, 4642 + 1108, None),
    "bibtex.mat": (4880 + 2515, 2515, 1836, 159, 11729 + 6033, None),
    "birds-train.arff": (322 + 323, 323, 260, 19, 341 + 313, None),
    "birds-train.arff --test-file none": (322, None, 260, 19, 341, None),
    "birds-test.arff": (323, None, 260, 19, 313, None),
    "flags.arff": (194, None, 19, 7, 658, None),
    "medical.arff": (978, None, 1449, 45, 1218, None),
    "Music.arff": (592, None, 71, 6, 1107, None),
    "yeast_test.txt": (917, None, 103, 14, 3899, None),
    "emotions.csv --labels class*": (593, None, 72, 6, 1108, None),
}
SAMPLES = {
    "voc2007": (21, 0, None, 20, 36, None),
    "voc2007 --difficult ignore": (21, 0, None, 20, 30, None),
    "coco2014": (60, 60, None, 80, 243, None),
    "cub200": (4, 2, None, 312, 49 + 60, None),
    "nus-wide": (20, 20, None, 81, None, None),
}


def counts(cli, arguments, root):
    facts = json.loads(cli("inspect", *arguments.split(), "--data-root", root, "--json").out)
    return tuple(facts[key] for key in KEYS)


@pytest.mark.parametrize("arguments", TABLES)
def test_a_table_reads_to_its_known_figures(cli, shared, arguments):
    assert counts(cli, arguments, shared / "data" / "tabular") == TABLES[arguments]


@pytest.mark.parametrize("arguments", SAMPLES)
def test_an_excerpt_of_annotations_reads_to_its_known_figures(cli, shared, arguments):
    assert counts(cli, arguments, shared / "data" / "samples") == SAMPLES[arguments]


@pytest.mark.parametrize(("rule", "positives"), [("present", 7913 + 7632), ("ignore", 7306 + 7013)])
def test_voc_has_its_official_counts(cli, shared, rule, positives):
    found = counts(cli, f"voc2007 --difficult {rule}", shared / "data" / "voc2007")

    assert found == (5011 + 4952, 4952, None, 20, positives, None)


def test_one_data_set_reads_the_same_from_csv_and_matlab(shared):
    folder = shared / "data" / "tabular"

    text, matlab = pmlbench.read_table(folder / "emotions.csv", labels=-6), pmlbench.read_table(folder / "emotions.mat")

    np.testing.assert_array_equal(text.features, matlab.features)
    np.testing.assert_array_equal(text.labels, matlab.labels)


def test_medical_without_its_xml_is_refused_since_its_meka_option_is_wrong(shared, tmp_path):
    (tmp_path / "medical.arff").symlink_to(shared / "data" / "tabular" / "medical.arff")

    with pytest.raises(pmlbench.InputError, match="--labels"):
        pmlbench.read_table("medical.arff")


@pytest.mark.parametrize("name", ["emotions.mat", "bibtex.mat", "enron.mat"])
@pytest.mark.parametrize("share", [0.001, 0.5, 0.999])
def test_a_truncated_matlab_file_is_refused(shared, tmp_path, name, share):
    content = (shared / "data" / "tabular" / name).read_bytes()
    (tmp_path / name).write_bytes(content[: int(len(content) * share)])

    with pytest.raises(pmlbench.InputError, match="cut short"):
        pmlbench.read_table(name)
