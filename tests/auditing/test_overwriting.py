"""Which files an audit may replace, and which it must leave."""

import shutil
from pathlib import Path

import pytest

from audit_lists import lines, review
from builders import files


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--out", "tags.csv"], "tags.csv is an input"),
        (["--reviewed", "audit.csv"], "audit.csv is an input"),
        ([], "verdicts that would be lost"),
        (["--threshold", "50"], "--threshold is 50"),
    ],
)
def test_nothing_of_the_users_is_written_over(cli, table, flags, words):
    cli("audit", *table)
    review("audit.csv")
    before = {path: path.read_bytes() for path in Path().glob("*.csv")}

    result = cli("audit", *table, *flags)

    assert (result.status, words in result.err) == (2, True), result.err
    assert {path: path.read_bytes() for path in Path().glob("*.csv")} == before


@pytest.mark.parametrize(("flags", "edit"), [([], (',1,""', ',0,""')), (["--threshold", 0.5], (',0,""', ',1,""'))])
def test_a_change_to_the_kept_column_is_neither_lost_nor_silently_ignored(cli, table, flags, edit):
    audit, second = ["audit", *table, *flags], ["--reviewed", "audit.csv", "--out", "second"]
    cli(*audit)
    untouched = cli(*audit, *second)
    Path("audit.csv").write_text(edited := Path("audit.csv").read_text().replace(*edit, 1))

    again, reviewed = cli(*audit), cli(*audit, *second)

    assert [one.status for one in (untouched, again, reviewed)] == [0, 2, 0]
    assert ['not follow its "kept" column' in one.err for one in (untouched, reviewed)] == [False, True]
    assert Path("audit.csv").read_text() == edited


@pytest.mark.parametrize("name", ["mine-labels.csv", "mine-missing.csv", "mine.html"])
def test_a_file_that_only_shares_an_outputs_name_is_not_written_over(cli, table, name):
    Path(name).write_text("my,own\n1,2\n")

    result = cli("audit", *table, "--out", "mine.csv")

    assert (result.status, f"delete: {name}" in result.err) == (2, True)
    assert Path(name).read_text() == "my,own\n1,2\n"


@pytest.mark.parametrize("name", ["audit.csv", "audit-labels.csv", "audit.html", "audit-cleaned/tags.csv"])
def test_an_edit_stops_a_second_audit_of_that_name_alone(cli, table, name):
    cli("audit", *table)
    assert cli("audit", *table, "--out", "board.csv").status == 0
    Path(name).write_text(Path(name).read_text().replace("rare", "Rare", 1))
    assert cli("audit", *table, "--out", "board.csv", "--threshold", 0.5).status == 0
    before = files(".")

    refused = cli("audit", *table, "--threshold", 0.5)

    assert (refused.status, refused.err.split()[-1], files(".")) == (2, name, before)


def test_a_filled_in_list_is_replaced_if_its_copy_is_given_and_its_verdicts_are_still_kept(cli, table):
    cli("audit", *table)
    _, trusted = review("audit.csv")
    shutil.copy("audit.csv", "seen.csv")

    assert cli("audit", *table, "--reviewed", "seen.csv").status == 0

    assert [line["row"] for line in lines("audit.csv") if line["kept"] == "0"] == [trusted["row"]]
    assert "verdicts that would be lost" in cli("audit", *table).err


def test_a_cleaned_folder_that_no_audit_made_is_not_written_over(cli, table):
    Path("audit-cleaned").mkdir()
    Path("audit-cleaned/tags.csv").write_text("my own")

    assert "delete: audit-cleaned/tags.csv" in cli("audit", *table).err
    assert Path("audit-cleaned/tags.csv").read_text() == "my own"


def test_a_verdict_is_not_written_over_by_its_opposite(cli, table):
    cli("audit", *table)
    doubted, _ = review("audit.csv")
    Path("other.csv").write_text(Path("audit.csv").read_text().replace(",TRUE", ",false"))

    result = cli("audit", *table, "--reviewed", "other.csv")

    assert (result.status, "verdicts that would be lost" in result.err) == (2, True)
    assert lines("audit.csv")[-1] == doubted


@pytest.mark.parametrize("text", ["row,label,verdict\n1,c,true,not sure\n2,c,\n", "row,label,my verdict\n1,c,no", "x"])
def test_a_list_that_is_not_as_it_was_written_is_kept(cli, table, text):
    Path("audit.csv").write_text(text)

    assert (cli("audit", *table).status, Path("audit.csv").read_text()) == (2, text)
