import re
import subprocess
from pathlib import Path

import pytest

import pmlbench
from pmlbench.report.board import tabulate_runs
from pmlbench.report.metrics import MAP
from pmlbench.report.paper import tables
from pmlbench.report.paper.bibliography import Bibliography
from pmlbench.report.paper.names import Names
from pmlbench.report.paper.page_fit import as_floats, split
from pmlbench.report.paper.results import results_table
from pmlbench.report.paper.study import PAGE_WIDTHS, Study
from pmlbench.report.paper.times import time_table
from pmlbench.store.folder import Store
from pmlbench.store.record import MethodCard

from builders import HOSTILE, NAMES, changed, failure, files, record, seeds, stored, study, with_origin

FORMAT_1 = Path(__file__).parents[1] / "store" / "formats" / "1"


def study_of(runs, ours="mine", *, percent=False, names=None):
    (table,) = tabulate_runs(runs)
    row = next(row for row in table.rows if row.label == ours)
    named = Names([table], ours, names or {})
    return Study(table=table, ours=row, metrics=[MAP], names=named, percent=percent, width=PAGE_WIDTHS[2])


def lines(table):
    return [[text.text.strip("\u2063") for text in line] for line in (table.headings, *table.rows)]


def results(one):
    return results_table(one, one.compared, MAP, "map")


@pytest.fixture
def typeset(program):
    def compile_file(path, passes=("pdflatex",)):
        for name in passes:
            flags = ["-halt-on-error", "-interaction=batchmode"] * (name == "pdflatex")
            subprocess.run([program(name), *flags, path.stem], cwd=path.parent, check=True, capture_output=True)
        text = subprocess.run([program("pdftotext"), "-raw", path.with_suffix(".pdf"), "-"], capture_output=True)
        return text.stdout.decode(), path.with_suffix(".log").read_text(errors="replace")

    return compile_file


def test_a_table_marks_significant_differences_and_the_counts_agree_with_it():
    figures = {"mine": [80, 82, 84], "worse": [70, 73, 74], "alike": [81, 84, 80], "better": [90, 93, 94]}
    runs = [run for name, percents in figures.items() for run in seeds(name, percents, noise="extra:1")]
    runs += [*seeds("told", [99] * 3, noise="extra:1", oracle=True), failure("big", noise="extra:1", declined=True)]

    one = study_of(runs)

    assert lines(results(one)) == [
        ["Data set", "Noise", "Ours", "better", "alike", "worse", "big", "told"],
        ["toy", "r = 1", "0.820±0.020", "0.923±0.021○", "0.817±0.021", "0.723±0.021•", "declined", "0.990±0.000"],
    ]
    assert [cell.emphasis for cell in results(one).rows[0]].index("best") == 3
    assert [line[1] for line in lines(tables.win_tie_loss_table(one, (), ""))[1:]] == [
        "0/0/1",
        "0/1/0",
        "1/0/0",
        "0/0/0",
        "1/1/1",
    ]
    assert lines(results(study_of(runs, percent=True)))[1][2] == "82.0±2.0"


@pytest.mark.parametrize(("count", "words"), [(10, "over ten-fold cross-validation"), (4, "over 4 seeds")])
def test_a_caption_says_ten_fold_only_where_the_seeds_are_all_ten_folds(count, words):
    runs = [changed(run, "problem", folds=10) for run in seeds("mine", range(70, 70 + count))]

    assert words in results(study_of(runs)).caption


def test_names_come_from_the_cards_unless_the_user_gives_others():
    runs = study(["mine", "pml-ni", "bce (lr=0.1)"], ["toy"])
    names = {"bce (lr=0.1)": "Fast BCE", "EXTRA:2=k ": " 2", "toy": "Toy"}

    table = lines(results(study_of(runs, names=names)))

    assert set(table[0][2:]) == {"MINE (ours)", "PML-NI", "Fast BCE"}
    assert [line[:2] for line in table[1:3]] == [["Toy", "r = 1"], ["", "k = 2"]]
    with pytest.raises(pmlbench.InputError, match='use "pml-ni"'):
        study_of(runs, names={"pml_ni": "X"})


def test_only_a_data_set_that_was_asked_for_by_name_gets_the_registered_ones_title():
    runs = study(["mine"], ["emotions", "scene"])
    runs = [with_origin(run, f"--dataset={run.spec.problem.dataset.replace('ne', 'ne.csv')}") for run in runs]

    assert lines(tables.datasets_table(study_of(runs)))[1:] == [
        ["Emotions", "music", "110", "10", "1", "1.50", "2.5–3.5", "3 folds"],
        ["scene", "–", "110", "11", "1", "1.50", "2.5–3.5", "3 folds"],
    ]


def test_time_is_the_first_trials_even_where_a_later_one_is_selected():
    one = study_of([record("mine", 60), record("mine", 5, trial=1, validation=0.9)])

    assert lines(time_table(one, one.shown, ""))[1] == ["Ours", "60"]


def test_each_work_is_cited_once_and_one_without_bibtex_by_its_citation():
    bibliography, entry = Bibliography(), "@article{xie2021, title={A {B}}}\n@misc{other,\n note={me@there}}"

    cites = [bibliography.cite(entry), bibliography.cite(entry, "ignored"), bibliography.cite("", "Li, 50% {x")]

    assert cites[:2] == [r"~\cite{xie2021,other}"] * 2
    assert (len(bibliography), bibliography.cite("", "")) == (3, "")
    assert r"note = {Li, 50\% (x}" in str(bibliography)


def test_two_works_with_one_key_are_both_cited():
    bibliography = Bibliography()
    entries = ["@misc{li20, title={One}}", "@misc{Li20,\n title = {{O}ne}, year=2020}", "@misc{li20, title={Two}}"]

    first, same, other = map(bibliography.cite, entries)

    assert first == same != other
    assert re.findall(r"misc{(.*), title={(.*)}}", str(bibliography)) == [("li20", "One"), (other[7:-1], "Two")]


def test_a_method_with_its_authors_settings_is_no_rival_of_that_method():
    published = seeds("mine-published", [60, 61], card=MethodCard(variant_of="mine"))

    one = study_of([*seeds("mine", [70, 72]), *published, *seeds("other", [65, 66])])

    assert [[row.label for row in rows] for rows in (one.rivals, one.ablations)] == [["other"], ["mine-published"]]


def test_two_projects_get_different_labels_and_hear_of_what_is_left_out(cli, monkeypatch):
    Store("runs").bundle([*study(["mine", "a", "b"], "xyz"), *study(["partial"], "x")])
    Path("runs/board.toml").write_text("caveats = ['The images were resized.']")
    store, labels = Path("runs").absolute(), set()

    for project in (Path("one").absolute(), Path("two").absolute()):
        project.mkdir()
        monkeypatch.chdir(project)
        result = cli("paper", "--store", store, "--metric", "map")
        labels |= {*re.findall(r"\\label{(.*?)}", Path("paper/table-map.tex").read_text())}

    assert labels == {"tab:one-paper:map", "tab:two-paper:map"}
    assert "The images were resized." in result.err
    assert "in some setting: PARTIAL." in Path("paper/figure-nemenyi-map.tex").read_text()


@pytest.mark.parametrize("columns", PAGE_WIDTHS)
def test_25_methods_in_20_settings_fit_the_page_unshrunk_and_lose_no_figure(typeset, columns):
    methods = ["mine", "particle-map", "kernel-ridge", "ml-decoder", *(f"pml-{index}" for index in range(21))]
    table = results(study_of(study(methods, [f"Corel{index}k" for index in range(10)], folds=2)))
    width, option = PAGE_WIDTHS[columns], "twocolumn" * (columns - 1)
    # Without graphicx, nothing can shrink.
    opening = rf"\documentclass[{option}]{{article}}\usepackage{{booktabs}}\begin{{document}}"
    Path("main.tex").write_text(opening + as_floats(table, "tab:x", width) + r"\end{document}")

    _, log = typeset(Path("main.tex").absolute())

    assert not re.search("Overfull|too large", log)
    parts = [[*zip(*lines(part), strict=True)] for part in split(table, width)]
    names = table.name_columns
    assert [column for part in parts for column in part[names:]] == [*zip(*lines(table), strict=True)][names:]


def test_a_table_that_is_split_by_rows_names_the_data_set_again():
    table = results(study_of(study(["mine"], "abc", [f"extra:{count}" for count in range(15)], folds=2)))

    assert [lines(part)[1][0] for part in split(table, PAGE_WIDTHS[2])] == ["a", "b"]


def test_two_folders_compile_in_one_paper_with_every_part_and_no_clash(cli, typeset):
    runs = study(["mine", *NAMES[:4:3], "pml-ni"], [HOSTILE, "digits", "third"])
    ours = [run for run in runs if run.spec.variant.name == "mine"]
    runs += [changed(run, "variant", name="no graph", settings={"graph": False}) for run in ours]
    runs += [changed(run, "variant", name=f"mine (beta={x})", sweep={"beta": x}) for run in ours for x in (1, 2)]
    cited = MethodCard(title="PML-NI", citation="Xie & Huang, 2021")
    Store("runs").bundle(
        run.model_copy(update={"card": cited}) if run.spec.variant.name == "pml-ni" else run for run in runs
    )
    assert cli("paper", "--ours", "mine", "--out", "a/results", "--metric", "map", "--name", "map=m_AP").status == 0
    pmlbench.paper(FORMAT_1, "b/results", ours="ridge", percent=True)
    entries = "".join(Path(f"{name}/results/references.bib").read_text() for name in "ab").split("\n@")
    Path("both.bib").write_text("\n@".join(dict.fromkeys(entry.partition("\n%")[0].strip() for entry in entries)))
    body = "".join(rf"\input{{{name}/results/{part}}}" for part in ("experiments", "appendix") for name in "ab")
    opening = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\begin{document}"
    Path("both.tex").write_text(opening + body + r"\bibliographystyle{plain}\bibliography{both}\end{document}")

    text, log = typeset(Path("both.tex").absolute(), ["pdflatex", "bibtex", "pdflatex", "pdflatex"])

    assert not re.search("multiply|undefined|too large", log)
    assert {path.stem for path in Path("a/results").glob("*.tex")} == {
        *("main", "experiments", "supplement", "appendix"),
        *("figure-nemenyi-map", "figure-dunn-map", "figure-sensitivity-1", "figure-convergence"),
        *(f"table-{key}" for key in ("datasets", "map", "win-tie-loss", "friedman", "ablations", "sweep-1", "time")),
    }
    assert "no graph" in Path("a/results/table-ablations.tex").read_text()
    assert "no graph" not in Path("a/results/table-win-tie-loss.tex").read_text()
    for words in ("<i>100%</i>|=1+1", "Xie&Huang", "Ridge(ours)", "PML-CD(linear)", "CD=", "Statisticalcomparisons"):
        assert words in re.sub(r"\s", "", text)
    for name, title in {"main": "Experiments", "supplement": "Further results"}.items():
        text, log = typeset(Path(f"b/results/{name}.tex").absolute(), ["pdflatex", "pdflatex"])
        assert title in text
        assert not re.search("Reference .* undefined", log)


def test_writing_again_replaces_its_own_files_and_never_the_authors(cli):
    stored([*seeds("mine", [70, 72]), *seeds("other", [60, 61])])
    cli("paper", "--metric", "map,ece")
    Path("paper/table-mine.tex").write_text("by hand")

    cli("paper", "--metric", "map")

    assert [Path(f"paper/table-{key}.tex").exists() for key in ("map", "ece", "mine")] == [True, False, True]
    Path("paper/main.tex").write_text("my paper")
    before = files("paper")
    assert "delete: paper/main.tex" in cli("paper").err
    assert files("paper") == before


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--ours", "mien"], 'use "mine"'),
        (["--metric", "weight_ece"], "has weight_ece"),
        (["--columns", 3], "1 or 2"),
        (["--name", "mine"], "KEY=TEXT"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(cli, flags, words):
    stored(seeds("mine", [70, 72]))

    result = cli("paper", *flags)

    assert (result.status, Path("paper").exists()) == (2, False)
    assert words in result.err
