import csv
import gzip
import hashlib
import io
import re
import shutil
import socket
import tarfile
import threading
import time
import tracemalloc
import zipfile
from contextlib import suppress
from email.utils import formatdate
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest
from PIL import Image

from pmlbench.data import fetching, pinned
from pmlbench.data.images import ImageFiles
from pmlbench.data.pinned import Pin
from pmlbench.data.pinned_images import Tree
from pmlbench.data.sources import Archive, DataOptions, Source, load_dataset, register_dataset, sources
from pmlbench.runner.suite import load_suite


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


class Cutting(Quiet):
    def copyfile(self, source, output):
        output.write(source.read()[:-10])


@pytest.fixture(autouse=True)
def closed(monkeypatch):
    """An address on loopback at which nothing listens. It stands in for the pinned files' real site."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.delenv("PMLBENCH_MIRROR", raising=False)
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        monkeypatch.setattr(pinned, "SITE", f"http://127.0.0.1:{reserved.getsockname()[1]}")
        monkeypatch.setattr(pinned, "ARCHIVE_SITE", pinned.SITE)
        yield pinned.SITE


@pytest.fixture
def serve():
    """Serve a folder on loopback, and return its address."""
    servers = []

    def start(folder, handler=Quiet):
        servers.append(HTTPServer(("127.0.0.1", 0), partial(handler, directory=Path(folder).absolute())))
        threading.Thread(target=servers[-1].serve_forever, args=[0.01], daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def publish(serve):
    """Serve an archive, as the official file of a data set named "served"."""
    Path("site").mkdir()

    def register(name, content, checksum=None, handler=Quiet, size=None):
        Path("site", name).write_bytes(content)
        address = f"{serve('site', handler)}/{name}"

        @register_dataset("served")
        class Served(Source):
            archives = (Archive(address, checksum or f"md5:{hashlib.md5(content).hexdigest()}", size),)

    return register


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


def as_zip(member):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(member, "text")
    return "set.zip", buffer.getvalue()


def as_tar(member, kind=tarfile.REGTYPE):
    buffer, entry = io.BytesIO(), tarfile.TarInfo(member)
    entry.type, entry.size, entry.linkname = kind, 4 * (kind == tarfile.REGTYPE), "../.."
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        archive.addfile(entry, io.BytesIO(b"text"))
    return "set.tgz", buffer.getvalue()


@pytest.mark.parametrize("packed", [as_zip, as_tar])
def test_an_archive_is_fetched_once_and_unpacked_under_the_data_root(cli, publish, packed):
    publish(*packed("inner/file.txt"))

    assert cli("datasets", "download", "served", "--data-root", "root").status == 0
    next(Path("site").iterdir()).unlink()
    assert cli("datasets", "download", "served", "--data-root", "root").status == 0
    assert Path("root/served/inner/file.txt").read_text() == "text"


def test_a_wrong_checksum_leaves_nothing(cli, publish):
    publish(*as_zip("file.txt"), "md5:" + "0" * 32)

    result = cli("datasets", "download", "served")

    assert (result.status, list(Path("data/served").iterdir())) == (2, [])
    assert "checksum" in result.err


def test_a_file_that_the_server_lacks_is_named(cli, publish):
    publish(*as_zip("file.txt"))
    Path("site/set.zip").unlink()

    result = cli("datasets", "download", "served")

    assert result.status == 2
    assert "set.zip could not be fetched" in result.err


@pytest.mark.parametrize("case", ["zip", "tar", "absolute", "link"])
def test_nothing_is_unpacked_outside_the_folder(cli, publish, tmp_path, case):
    archives = {
        "zip": as_zip("../../escaped"),
        "tar": as_tar("a/../../../escaped"),
        "absolute": as_tar(str(tmp_path / "escaped")),
        "link": as_tar("escaped", tarfile.SYMTYPE),
    }
    publish(*archives[case])

    assert cli("datasets", "download", "served").status == 2
    assert not list(tmp_path.rglob("escaped"))


def test_nus_wide_says_how_to_get_it(cli):
    result = cli("datasets", "download", "nus-wide")

    assert result.status == 2
    assert "ask its makers" in result.err


def test_a_cut_archive_leaves_nothing_and_a_copy_put_where_the_error_says_is_used(cli, publish):
    name, content = as_zip("file.txt")
    publish(name, content, handler=Cutting)

    result = cli("datasets", "download", "served")

    assert (result.status, files_in("data")) == (2, [])
    assert "a copy at data/served/set.zip" in result.err
    Path("data/served/set.zip").write_bytes(content)
    assert cli("datasets", "download", "served").status == 0
    assert Path("data/served/file.txt").read_text() == "text"


def test_an_archive_that_fails_midway_unpacks_nothing(cli, publish):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("first.txt", "text")
        archive.writestr("../second.txt", "text")
    publish("set.zip", buffer.getvalue())

    assert cli("datasets", "download", "served").status == 2
    assert files_in("data") == ["served/set.zip"]


def test_a_mirror_has_archives_in_a_folder_of_the_sets_name(cli, publish, serve):
    publish(*as_zip("file.txt"))
    Path("mirror").mkdir()
    Path("site").rename("mirror/served")

    assert cli("datasets", "download", "served", "--mirror", serve("mirror") + "/").status == 0
    assert Path("data/served/file.txt").exists()


@pytest.mark.parametrize("suite", ["real.toml", "classic"])
def test_a_suite_is_fetched_from_a_mirror_and_then_found(cli, serve, shared, monkeypatch, closed, suite):
    tables = [name for name in load_suite("real").dataset if load_suite("real").section(name).track == "tabular"]
    Path("real.toml").write_text(f"dataset = {tables}")
    monkeypatch.setenv("PMLBENCH_MIRROR", serve(shared / "data"))

    assert cli("datasets", "download", suite).status == 0

    assert all(Path("data", name).read_bytes() == (shared / "data" / name).read_bytes() for name in files_in("data"))
    found = [part.partition(":")[0] for part in re.split(r"\n(?=\S)", cli("datasets").out) if "files: found in" in part]
    assert {name for name in found if not name.startswith("dev-")} == set(load_suite(suite).dataset)
    assert cli("datasets", "download", suite, "--mirror", closed).status == 0  # nothing is fetched twice


def test_a_file_comes_from_its_pinned_commit(cli, serve, shared, monkeypatch):
    pinned_at = "fangyan1221/partial-multi-label-learning/6d93795c88c104c5b0cb50bcb6e2f2515c1fbe4f"
    folder = Path("site", pinned_at, "PML real-world datasets")
    folder.mkdir(parents=True)
    shutil.copy(shared / "data" / "tabular" / "YeastCC.mat", folder)
    monkeypatch.setattr(pinned, "SITE", serve("site"))

    assert cli("datasets", "download", "yeast-cc").status == 0
    assert files_in("data") == ["tabular/YeastCC.mat"]


@pytest.mark.parametrize("fault", ["no network", "wrong checksum", "cut", "no such file", "no scheme"])
def test_a_failed_download_names_the_file_its_address_and_its_place_and_leaves_nothing(
    cli, serve, shared, closed, fault
):
    Path("site/tabular").mkdir(parents=True)
    Path("site/tabular/flags.arff").write_text("something else")
    mirror = {
        "no network": lambda: closed,
        "wrong checksum": lambda: serve("site"),
        "cut": lambda: serve(shared / "data", Cutting),
        "no such file": lambda: serve("site/tabular"),
        "no scheme": lambda: "nowhere",
    }[fault]()

    result = cli("datasets", "download", "flags", "--mirror", mirror)

    assert (result.status, files_in("data")) == (2, [])
    assert f"from {mirror}/tabular/flags.arff" in result.err
    assert "put a copy at data/tabular/flags.arff" in result.err
    assert fault == "cut" or ("checksum" in result.err) == (fault == "wrong checksum")


def test_a_users_file_of_the_same_name_is_never_replaced(cli, serve, shared):
    Path("data").mkdir()
    Path("data/genbase.mat").write_text("mine")
    download = partial(cli, "datasets", "download", "genbase", "--mirror", serve(shared / "data"))

    assert download().status == 0
    assert len(load_dataset("genbase", DataOptions())) == 662
    Path("data/tabular/genbase.mat").write_text("also mine")
    assert download().status == 2
    assert [Path("data", name).read_text() for name in files_in("data")] == ["mine", "also mine"]


@pytest.mark.parametrize(
    ("name", "said"), [("rael", 'use "real"'), ("tabular", "no named data set"), ("brighter-ron", "track_a")]
)
def test_what_cannot_be_downloaded_is_refused_with_a_cure(cli, name, said):
    result = cli("datasets", "download", name)

    assert result.status == 2
    assert said in result.err


def test_a_suites_file_says_where_its_sets_go_and_what_is_not_fetched(cli, serve, shared):
    Path("suite.toml").write_text('dataset = ["mine.csv", "nus-wide", "genbase"]\ndata_root = "root"')

    result = cli("datasets", "download", "suite.toml", "--mirror", serve(shared / "data"))

    assert (result.status, files_in("root")) == (0, ["tabular/genbase.mat"])
    assert "mine.csv is not a named data set" in result.out
    assert "nus-wide has no official address" in result.out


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


def busy(asked, refuses, retry_after, status=429):
    """Return a handler that notes each path in `asked`, and is busy for the requests whose numbers it `refuses`."""

    class Busy(Quiet):
        def do_GET(self):
            asked.append(self.path)
            if len(asked) not in refuses:
                return super().do_GET()
            self.send_response(status)
            self.send_header("Retry-After", retry_after)
            return self.end_headers()

    return Busy


@pytest.fixture
def waits(monkeypatch):
    """The seconds that would have been slept."""
    slept = []
    monkeypatch.setattr(time, "sleep", slept.append)
    return slept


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


@pytest.mark.parametrize(
    ("status", "retry_after", "expected"),
    [(429, "7", [7, 7]), (503, formatdate(1030, usegmt=True), [30, 30]), (429, "soon", [2])],
    ids=["seconds", "a date", "neither"],
)
def test_a_busy_server_is_asked_again_when_it_says(
    cli, serve, shared, waits, monkeypatch, status, retry_after, expected
):
    monkeypatch.setattr(time, "time", lambda: 1000)
    mirror = serve(shared / "data", busy([], (1, 2), retry_after, status))

    assert cli("datasets", "download", "genbase", "--mirror", mirror).status == 0
    assert (waits, files_in("data")) == (expected, ["tabular/genbase.mat"])


@pytest.mark.parametrize(("retry_after", "expected", "said"), [("3600", [], "3600 s"), ("1", [1] * 4, "429")])
def test_waiting_is_bounded_and_trying_again_fetches_only_the_rest(
    cli, serve, shared, waits, retry_after, expected, said
):
    refusing, asked = serve(shared / "data", busy([], range(2, 99), retry_after)), []

    result = cli("datasets", "download", "flags", "--mirror", refusing)

    assert (result.status, waits, files_in("data")) == (2, expected, ["tabular/flags.arff"])
    assert said in result.err
    assert cli("datasets", "download", "flags", "--mirror", serve(shared / "data", busy(asked, (), ""))).status == 0
    assert asked == ["/tabular/flags.xml"]


@pytest.mark.parametrize("form", ["plain", "compressed", "redirect"])
def test_a_mirror_that_sends_far_too_much_is_refused_without_holding_it(cli, serve, form):
    block = gzip.compress(bytes(10**6)) if form == "compressed" else bytes(10**6)

    class Flooding(Quiet):
        def do_GET(self):
            self.send_response(302 if form == "redirect" and self.path != "/elsewhere" else 200)
            self.send_header("Location", "/elsewhere")
            self.send_header("Content-Encoding", "gzip" if form == "compressed" else "identity")
            self.end_headers()
            with suppress(ConnectionError):
                for _ in range(300):
                    self.wfile.write(block)

    tracemalloc.start()
    result = cli("datasets", "download", "genbase", "--mirror", serve(".", Flooding))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()

    assert (result.status, files_in("data")) == (2, [])
    assert f"more than the file's {pinned.pins()['tabular/genbase.mat'].size:,} bytes" in result.err
    assert peak < 30 * 10**6


def test_each_pinned_size_is_the_real_files(shared):
    kept = {name: pin for name, pin in pinned.pins().items() if "/exports/" not in name and "images/" not in name}

    assert [pin.size for pin in kept.values()] == [(shared / "data" / name).stat().st_size for name in kept]


def test_an_archive_far_beyond_its_size_is_not_stored(cli, publish):
    publish("set.zip", bytes(3 * 2**20), size=1000)

    result = cli("datasets", "download", "served")

    assert (result.status, files_in("data")) == (2, [])
    assert "more than the file's 1,000 bytes" in result.err


COCO_IMAGES = ("COCO_train2014_000000000009.jpg", "COCO_train2014_000000000030.jpg", "COCO_val2014_000000000010.jpg")
COCO_LABELS = (
    f"file,split,labels\n{COCO_IMAGES[0]},train,bicycle|bowl\n{COCO_IMAGES[1]},train,\n{COCO_IMAGES[2]},val,person\n"
)


@pytest.fixture
def small_coco(serve, monkeypatch):
    """Three made-up images and their YOLO files, as two repositories hold them. Return what packs these."""
    source, images, labels = sources.get("coco-6k"), Path("images/top/data/resized2014"), Path("yolo/top/coco/labels/a")
    for folder in (images, labels):
        folder.mkdir(parents=True)
    for shade, name in enumerate(COCO_IMAGES):
        Image.new("L", (8, 8), 90 * shade).save(images / name)
    (labels / "000000000009.txt").write_text("45 0.4 0.6 0.9 0.5\n1 0.7 0.2 0.4 0.4\n45 0.6 0.7 0.4 0.5\n")
    (labels / "000000000010.txt").write_text("0 0.5 0.5 0.1 0.1\n")
    monkeypatch.setattr(source, "images", Tree("a/images", "abc", source.images.pattern, 3))
    monkeypatch.setattr(source, "annotations", Tree("a/yolo", "abc", source.annotations.pattern, 2))
    monkeypatch.setattr(source, "images_digest", ImageFiles([images / name for name in COCO_IMAGES]).digest)
    pin = Pin(hashlib.sha256(COCO_LABELS.encode()).hexdigest(), "derived")
    monkeypatch.setattr(pinned, "pins", lambda: {"images/coco-6k/labels.csv": pin})
    monkeypatch.setattr(pinned, "ARCHIVE_SITE", serve("site"))
    return lambda: [
        shutil.make_archive(f"site/a/{name}/archive/abc", "gztar", name, "top") for name in ("images", "yolo")
    ]


def test_an_image_set_is_derived_from_two_repositories_and_copied_from_a_mirror(cli, small_coco, serve):
    small_coco()

    assert cli("datasets", "download", "coco-6k").status == 0
    shutil.rmtree("site")
    assert cli("datasets", "download", "coco-6k").status == 0
    assert cli("datasets", "download", "coco-6k", "--data-root", "copy", "--mirror", serve("data")).status == 0

    data = load_dataset("coco-6k", DataOptions(root=Path("copy")))
    assert [row.nonzero()[0].tolist() for row in data.labels] == [[1, 45], [], [0]]
    assert (data.test_rows.tolist(), data.names_of_rows(), data.problems) == ([2], COCO_IMAGES, ())


@pytest.mark.parametrize(("fault", "said"), [("changed", "did not have their checksums"), ("gone", "only 2 of the 3")])
def test_an_image_set_with_a_wrong_image_leaves_nothing(cli, small_coco, fault, said):
    image = Path("images/top/data/resized2014", COCO_IMAGES[1])
    image.write_bytes(b"other") if fault == "changed" else image.unlink()
    small_coco()

    result = cli("datasets", "download", "coco-6k")

    assert (result.status, files_in("data")) == (2, [])
    assert said in result.err


def test_a_download_of_images_does_not_replace_a_users_files(cli, small_coco):
    Path("data/images/coco-6k").mkdir(parents=True)
    Path("data/images/coco-6k/notes.txt").write_text("mine")
    small_coco()

    assert cli("datasets", "download", "coco-6k").status == 2
    assert files_in("data") == ["images/coco-6k/notes.txt"]
