"""The named data sets, against the figures that were counted with other tools."""

import shutil
import zipfile
from pathlib import Path

import numpy as np
import pytest

from pmlbench.data.sources import DataOptions, load_dataset, sources
from pmlbench.errors import InputError
from pmlbench.runner.suite import BUILT_IN, load_suite

# rows, test rows, feature columns, labels, true labels, candidates
TABLES = {
    "emotions": (593, 0, 72, 6, 1108, None),
    "birds": (322 + 323, 323, 260, 19, 341 + 313, None),
    "flags": (194, 0, 19, 7, 658, None),
    "medical": (978, 0, 1449, 45, 1218, None),
    "enron": (1361 + 341, 341, 1001, 53, 4642 + 1108, None),
    "scene": (1211 + 1196, 1196, 294, 6, 1286 + 1299, None),
    "yeast": (1500 + 917, 917, 103, 14, 6342 + 3899, None),
    "genbase": (662, 0, 1185, 27, 829, None),
    "slashdot": (3782, 0, 1079, 22, 4466, None),
    "cal500": (502, 0, 68, 174, 13074, None),
    "corel5k": (4500 + 500, 500, 499, 374, 15847 + 1763, None),
    "bibtex": (4880 + 2515, 2515, 1836, 159, 11729 + 6033, None),
    "delicious": (16105, 0, 500, 983, 306317, None),
    "arts": (5000, 0, 462, 26, 8180, None),
    "education": (5000, 0, 550, 33, 7303, None),
    "yeast-cc": (6139, 0, 6139, 50, 8273, 8533),
    "yeast-bp": (6139, 0, 6139, 217, 33990, 36375),
    "mirflickr-5k": (5000, 0, 100, 7, 8853, 16766),
    "crowdtruth-open": (4100, 0, None, 16, 3293, 14393),
    "crowdtruth-medical": (3260, 0, None, 12, 3703, 17751),
    "conll-crowd": (6056, 0, None, 4, 7237, 9680),
    "ontonotes-rules": (3220, 0, None, 15, 3090, 3766),
    "drug-indications": (601, 0, None, 28, 553, 829),
    "llm-restaurants": (1653, 0, None, 12, 2185, 3316),
}
# rows for training and testing, true labels and candidates a row, and rows with no true label and with no candidate
BRIGHTER = {
    "arq": (876 + 97, 879, 1.76, 3.62, 189, 17),
    "swe": (1184 + 198, 1186, 0.99, 1.94, 719, 244),
    "deu": (2595 + 197, 2594, 1.18, 2.30, 1296, 297),
}
ENGLISH = ("Anger", "Disgust", "Fear", "Joy", "Sadness", "Surprise")
ROMANIAN = ("furie", "dezgust", "frica", "bucurie", "tristete", "surpriza")


def load(name, root):
    return load_dataset(name, DataOptions(root=Path(root)))


@pytest.mark.parametrize("name", TABLES)
def test_a_named_table_has_its_known_counts(shared, name):
    data = load(name, shared / "data")

    tested = 0 if data.test_rows is None else len(data.test_rows)
    candidates = None if data.candidates is None else data.candidates.sum()
    assert (len(data), tested, data.columns, len(data.label_names), data.labels.sum(), candidates) == TABLES[name]
    assert data.name == name
    assert not any("pinned" in problem for problem in data.problems)


@pytest.mark.parametrize("folder", ["root", "root/tabular", "root/flags"])
def test_a_named_table_is_found_in_each_layout_and_equals_its_file(shared, folder):
    Path(folder).mkdir(parents=True)
    for name in ("flags.arff", "flags.xml"):
        shutil.copy(shared / "data" / "tabular" / name, folder)

    assert load("flags", "root").digest == load("flags.arff", folder).digest


def test_a_missing_set_or_file_names_its_place_and_the_download(shared):
    with pytest.raises(InputError, match=r"root/tabular/flags\.arff; run `pmlbench datasets download flags`"):
        load("flags", "root")
    shutil.copy(shared / "data" / "tabular" / "flags.arff", ".")
    with pytest.raises(InputError, match=r"flags\.xml is missing; run `pmlbench datasets download flags`"):
        load("flags", ".")


def test_other_data_under_a_known_name_is_pointed_out(shared):
    shutil.copy(shared / "data" / "tabular" / "genbase.mat", "emotions.mat")

    assert "emotions.mat is not the file that emotions is pinned to" in load("emotions", ".").problems[0]


def test_a_citation_and_its_bibtex_say_the_same():
    arts, birds = sources.get("arts"), sources.get("birds")

    assert arts.citation == 'Ueda and Saito, "Parametric Mixture Models for Multi-labeled Text", NIPS, 2002'
    assert arts.bibtex.startswith("@inproceedings{ueda2002parametric,\n  author = {Ueda, N. and Saito, K.},")
    assert birds.citation.startswith('Briggs et al., "The 9th')


@pytest.mark.parametrize("name", sources.names())
def test_every_set_has_its_credit_and_rule(name):
    source = sources.get(name)

    assert all([source.title, source.domain, source.citation, source.licence, source.rule])
    assert source.bibtex.startswith("@")
    assert ("same raters" in " ".join(source.caveats)) == name.startswith(("crowdtruth", "brighter"))


@pytest.mark.parametrize("language", BRIGHTER)
def test_brighter_has_its_known_counts(shared, language):
    data = load(f"brighter-{language}", shared / "data" / "real")

    sums = data.labels.sum(axis=1), data.candidates.sum(axis=1)
    found = data.test_rows[0], len(data.test_rows), *(one.mean().round(2) for one in sums)
    assert (*found, *((one == 0).sum() for one in sums)) == BRIGHTER[language]
    assert not data.problems


@pytest.fixture
def made_up_brighter():
    """Write made-up files in BRIGHTER's layout, and return the path of their ratings."""

    def write(language, names, *, zipped):
        texts = {"train": ["Ăa, B!", "not rated", "..."], "dev": ["NA"], "test": ["twice"]}
        for split, rows in texts.items():
            lines = [f'{split}{row},"{text}",1,0,0,0,0,{int(split == "test")}' for row, text in enumerate(rows)]
            path = Path("real/brighter/track_a", split, f"{language}.csv")
            path.parent.mkdir(parents=True)
            path.write_text("\n".join([f"id,text,{','.join(ENGLISH).lower()}", *lines]), encoding="utf-8")
        above = {"ăa b": [0, 2], "NA": [], "twice": [0], "Twice.": [5], "!": [1]}
        cells = [(text, name, 3 * (k in on)) for text, on in above.items() for k, name in enumerate(names)]
        path = Path("real/brighter/individual_labels", f"{language}_individuals.csv{'.zip' * zipped}")
        path.parent.mkdir()
        if zipped:
            lines = [f"5,{text},{name},rater,{value}" for text, name, rating in cells for value in (0, rating, "")]
            with zipfile.ZipFile(path, "w") as archive:
                archive.writestr("__MACOSX/._ratings.csv", b"\0")
                archive.writestr("ratings.csv", "\n".join(["id,text,emotion,annotator,intensity", *lines]))
        else:
            lines = [f"5,{text},{name},0,{rating}," for text, name, rating in cells]
            header = "text_id,text,emotion,Annotator-1,Annotator-2,Annotator-3"
            path.write_text("\n".join([header, *lines]), encoding="utf-8")
        return path

    return write


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize(("language", "names"), [("ron", ROMANIAN), ("ptbr", ENGLISH)])
def test_brighters_ratings_join_the_truth_by_text(made_up_brighter, language, names, zipped):
    made_up_brighter(language, names, zipped=zipped)

    data = load(f"brighter-{language}", ".")

    assert (data.inputs.strings, data.test_rows.tolist()) == (("Ăa, B!", "NA", "twice"), [2])
    assert data.candidates.tolist() == [[1, 0, 1, 0, 0, 0], [0, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 1]]
    assert data.labels.tolist() == [[1, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 0], [1, 0, 0, 0, 0, 1]]


@pytest.mark.parametrize("zipped", [False, True])
@pytest.mark.parametrize("content", ["", "a,b\n1,2", "text,emotion,one\nx,Joy,much", "text,emotion,one\nx,Joy,1"])
def test_other_content_in_place_of_the_ratings_is_refused(made_up_brighter, content, zipped):
    made_up_brighter("ptbr", ENGLISH, zipped=zipped).write_text(content)

    with pytest.raises(InputError, match=r"ptbr_individuals.*restore"):
        load("brighter-ptbr", ".")


def test_the_reserved_languages_are_in_no_suite():
    named = {name for path in BUILT_IN.glob("*.toml") for name in load_suite(path.stem).dataset}

    assert "brighter-swe" in named
    assert not named & {"brighter-ron", "brighter-ptbr"}


@pytest.mark.parametrize(
    ("sentence", "first", "second", "text"),
    [
        ("US and USA or BUS", "US", "USA", "TERMA and TERMB or BUS"),
        ("HIGH PRESSURE is PRESSURE (a+)", "PRESSURE", "HIGH PRESSURE", "TERMB is TERMA (a+)"),
        ("HIGH PRESSURE is HIGH", "HIGH", "HIGH PRESSURE", "TERMB is TERMA"),
        ("TUMOURs and (a+)", "TUMOUR", "(a+)", "TERMAs and TERMB"),
        ("only A", "A", "TERM", "only TERMA"),
    ],
)
def test_crowdtruth_marks_the_two_terms_in_a_sentence(sentence, first, second, text):
    Path("units.csv").write_text(f"unit,term1,term2,sentence\n0,{first},{second},{sentence}")
    Path("judgments.csv").write_text("unit,worker,relations\n0,0,treats")

    assert load("crowdtruth-medical", ".").inputs.strings == (text,)


def test_a_users_folder_with_the_name_of_a_set_is_still_read(features, labels, caplog):
    Path("birds").mkdir()
    np.savez("birds/mine.npz", X=features, Y=labels)

    assert len(load("birds", "data")) == len(features)
    assert "not the named data set" in caplog.text


def test_a_sets_own_folder_is_read_as_that_set(shared, monkeypatch):
    monkeypatch.chdir(shared / "data" / "real")

    assert len(load("crowdtruth-medical", ".")) == 3260
