"""Tables that are derived from their makers' raw exports."""

import csv
import gzip
import hashlib
import shutil
import tracemalloc
from pathlib import Path

import pytest

from pmlbench.data import fetching, pinned
from pmlbench.data.pinned import Pin
from pmlbench.data.sources import sources

from servers import busy, files_in

UNIT = {"sent_id": "s", "relation": "per:title", "b1": 0, "e1": 1, "b2": 2, "e2": 3, "term1": "A", "term2": "B"}
TURK = {f"Input.{key}": value for key, value in UNIT.items()} | {"Input.sentence": "A, or B"}
FLOWER = UNIT | {"sent_id": "t", "sentence": "A is B", "_ip": "192.0.2.1", "_city": "Town"}
# Made-up exports, and the tables that they must give.
CROWDTRUTH = {
    "crowdtruth-open": (
        [
            [TURK | {"WorkerId": "7", "Answer.Q1": "per:title|per:age"}, TURK | {"WorkerId": "8", "Answer.Q1": "NONE"}],
            [
                FLOWER | {"_worker_id": "7", "relations": "per:title\nper:spouse", "rellist": ""},
                FLOWER | {"_worker_id": "9", "relations": "", "rellist": "per:origin"},
            ],
        ],
        "unit,sent_id,platform,seed_relations,b1,e1,b2,e2,term1,term2,sentence\n"
        '0,s,AMT,per:title,0,1,2,3,A,B,"A, or B"\n1,t,CF,per:title,0,1,2,3,A,B,A is B\n',
        "unit,worker,relations\n0,0,per:age|per:title\n0,1,none\n1,2,per:spouse|per:title\n1,3,per:origin\n",
    ),
    "crowdtruth-medical": (
        [
            [
                FLOWER | {"_worker_id": "7", "relations": "[TREATS]\n[IS_A]"},
                FLOWER | {"_worker_id": "8", "relations": "[NONE]", "term2": "is"},
            ],
            [
                FLOWER | {"_worker_id": "7", "relations": "[CAUSES]"},
                FLOWER | {"_worker_id": "8", "relations": "[IS_A]", "sent_id": "other"},
            ],
        ],
        "unit,sent_id,term1,term2,sentence\n0,t,A,B,A is B\n1,t,A,is,A is B\n",
        "unit,worker,relations\n0,0,is_a|treats\n0,1,is_a\n1,1,none\n",
    ),
}


@pytest.fixture(params=CROWDTRUTH)
def crowdtruth(request, serve, monkeypatch):
    """Serve a set's made-up exports as the makers' own, and pin them and their tables."""
    name, pins = request.param, {}
    exports, *tables = CROWDTRUTH[name]
    Path("site").mkdir()
    for number, lines in enumerate(exports):
        with (path := Path("site", f"{number}.csv")).open("w", newline="") as file:
            csv.writer(file).writerows([lines[0], *map(dict.values, lines)])
        pins[f"real/{name}/exports/{path.name}"] = Pin(hashlib.sha256(path.read_bytes()).hexdigest(), path.name)
    for file, table in zip(("units.csv", "judgments.csv"), tables, strict=True):
        pins[f"real/{name}/{file}"] = Pin(hashlib.sha256(table.encode()).hexdigest(), "derived")
    monkeypatch.setattr(pinned, "pins", lambda: pins)
    monkeypatch.setattr(pinned, "SITE", serve("site"))
    return name


def test_crowdtruths_exports_become_two_tables_and_nothing_else_is_kept(cli, crowdtruth):
    assert cli("datasets", "download", crowdtruth).status == 0

    assert files_in("data") == [f"real/{crowdtruth}/judgments.csv", f"real/{crowdtruth}/units.csv"]
    assert tuple(Path("data", name).read_text() for name in files_in("data")[::-1]) == CROWDTRUTH[crowdtruth][1:]


@pytest.mark.parametrize("fault", ["export", "table"])
def test_no_export_is_left_after_an_error(cli, crowdtruth, fault):
    if fault == "export":
        Path("site/1.csv").write_text("changed")
    else:
        pinned.pins()[f"real/{crowdtruth}/judgments.csv"] = Pin("0" * 64, "derived")

    result = cli("datasets", "download", crowdtruth)

    assert (result.status, files_in(".")) == (2, ["site/0.csv", "site/1.csv"])
    assert f"units.csv and judgments.csv from another machine in data/real/{crowdtruth}" in result.err


@pytest.fixture
def commit(crowdtruth, serve, monkeypatch):
    """Serve the exports in one commit's archive, each nine times under other names. Return the paths asked for."""
    pins, asked = pinned.pins(), []
    for name in [name for name in pins if "/exports/" in name]:
        pin = pins.pop(name)
        size = Path("site", pin.address).stat().st_size
        for copy in range(9):
            Path(f"crowd-abc/raw data/{copy}").mkdir(parents=True, exist_ok=True)
            shutil.copy(Path("site", pin.address), f"crowd-abc/raw data/{copy}")
            pins[f"{name}.{copy}"] = Pin(pin.sha256, f"makers/crowd/abc/raw%20data/{copy}/{pin.address}", size)
    Path("crowd-abc/README.md").write_text("not wanted")
    monkeypatch.setattr(pinned, "ARCHIVE_SITE", serve("site", busy(asked, (), "")))
    return asked


def pack_commit():
    return Path(shutil.make_archive("site/makers/crowd/archive/abc", "gztar", ".", "crowd-abc"))


def test_many_exports_take_one_request(cli, crowdtruth, commit):
    pack_commit()

    assert cli("datasets", "download", crowdtruth).status == 0

    assert commit == ["/makers/crowd/archive/abc.tar.gz"]
    assert tuple(Path("data", name).read_text() for name in files_in("data")[::-1]) == CROWDTRUTH[crowdtruth][1:]


def test_a_file_of_an_archive_takes_its_own_size_in_memory_and_not_its_limit(serve):
    Path("crowd-abc").mkdir()
    Path("crowd-abc/small.txt").write_text("small")
    address = f"{serve(pack_commit().parent)}/abc.tar.gz"

    tracemalloc.start()
    try:
        found = fetching.fetch_members(address, {"small.txt": 2**28}.get, 1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()

    assert found == {"small.txt": b"small"}
    assert peak < 2**24


@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ("longer", "raw data/3/1.csv did not have the checksum"),
        ("missing", "lacks raw data/3/1.csv"),
        ("cut", "ReadError"),
        ("huge", "unpacks to more than"),
    ],
)
def test_a_commits_archive_is_checked_against_the_pins(cli, crowdtruth, commit, monkeypatch, fault, said):
    export = Path("crowd-abc/raw data/3/1.csv")
    if fault == "longer":
        export.write_bytes(export.read_bytes() + b"more")
    if fault == "missing":
        export.unlink()
    if fault == "huge":
        monkeypatch.setattr(fetching, "_MOST_UNPACKED_BYTES", 2000)
    archive = pack_commit()
    if fault == "cut":
        archive.write_bytes(gzip.compress(gzip.decompress(archive.read_bytes())[:1000]))

    result = cli("datasets", "download", crowdtruth)

    assert (result.status, files_in("data")) == (2, [])
    assert said in result.err


@pytest.mark.parametrize("name", CROWDTRUTH)
def test_the_real_exports_of_a_set_lie_in_one_commit(name):
    assert len({pin.in_archive()[0] for pin in sources.get(name)().exports().values()}) == 1
