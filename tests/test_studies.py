"""The development sets, and the studies that run on them."""

from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat

import pmlbench
from pmlbench.data.sources import DataOptions, load_dataset, sources
from pmlbench.errors import InputError
from pmlbench.runner.suite import load_suite

STUDIES = Path(__file__).parents[1] / "leaderboard" / "studies"
SUITES = sorted(path for path in STUDIES.glob("*/*.toml") if path.name != "board.toml")


def write_bibtex(training_rows):
    """The feature is a row's number. Label c is on the first rows, and is the rarer the smaller c is."""
    numbers = np.arange(training_rows + 50)[:, None]
    labels = (numbers % training_rows < training_rows - 10 * (6 - np.arange(6))).astype(int)
    (features, test_features), (labels, test_labels) = (np.split(one, [training_rows]) for one in (numbers, labels))
    Path("data/tabular").mkdir(parents=True)
    arrays = {"X_train": features, "Y_train": labels, "X_test": test_features, "Y_test": test_labels}
    savemat("data/tabular/bibtex.mat", arrays)


def test_a_cut_has_only_training_rows_with_a_kept_label():
    write_bibtex(700)

    cut = load_dataset("dev-bibtex", DataOptions())

    numbers = cut.inputs[:, 0]
    assert sorted(numbers) == list(range(690))
    assert list(cut.test_rows) == list(range(600, 690))
    np.testing.assert_array_equal(cut.labels, numbers[:, None] < [690, 670, 650])


def test_a_cut_names_the_whole_set_if_that_is_missing_or_too_small():
    with pytest.raises(InputError, match="pmlbench datasets download bibtex"):
        load_dataset("dev-bibtex", DataOptions())
    write_bibtex(100)
    with pytest.raises(InputError, match="bibtex has too few training rows"):
        load_dataset("dev-bibtex", DataOptions())


def test_a_cut_credits_the_makers_of_the_whole_set():
    assert sources.get("dev-voc").citation.startswith("Everingham")


def test_a_cut_is_of_the_whole_sets_family_or_else_makes_one_with_it():
    assert sources.get("dev-deu").family == sources.get("brighter-swe").family != ""
    assert sources.get("dev-bibtex").family == "bibtex"


@pytest.mark.parametrize(("language", "rows", "trained"), [("deu", 2792, 1800), ("swe", 1382, 700)])
def test_a_cut_of_texts_has_the_training_rows_with_their_candidates(shared, language, rows, trained):
    options = DataOptions(root=shared / "data")
    cut, whole = (load_dataset(f"{kind}-{language}", options) for kind in ("dev", "brighter"))

    def lines(data, chosen):
        return sorted((data.inputs.strings[row], data.labels[row].sum(), data.candidates[row].sum()) for row in chosen)

    assert lines(cut, range(len(cut))) == lines(whole, set(range(len(whole))) - set(whole.test_rows))
    assert list(cut.test_rows) == list(range(trained, rows))


def test_dev_voc_has_no_test_image_of_voc(shared):
    cut, whole = (load_dataset(name, DataOptions(root=shared / "data")) for name in ("dev-voc", "voc2007"))

    assert len(set(cut.names_of_rows())) == 3400
    assert set(cut.names_of_rows()).isdisjoint(np.array(whole.names_of_rows())[whole.test_rows])


@pytest.mark.parametrize("study", sorted({path.parent for path in SUITES}), ids=lambda path: path.name)
def test_a_studys_board_has_the_data_sets_and_methods_of_its_suites(study):
    suites = [load_suite(path) for path in SUITES if path.parent == study]
    runs = pmlbench.load_results(study)

    unswept = runs[~runs["method"].str.contains("=")]

    described = {(dataset, method) for suite in suites for dataset in suite.dataset for method in suite.method}
    assert set(zip(unswept["dataset"], unswept["method"], strict=True)) == described
