import hashlib
import io
import tarfile
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from pathlib import Path

import pytest

from pmlbench.data.sources import Archive, Source, register_dataset


@pytest.fixture
def publish(tmp_path, monkeypatch):
    """Serve an archive on loopback, as the official file of a data set named "served"."""
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "site").mkdir()
    server = HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path / "site"))
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()

    def serve(name, content, checksum=None):
        (tmp_path / "site" / name).write_bytes(content)
        address = f"http://127.0.0.1:{server.server_port}/{name}"

        @register_dataset("served")
        class Served(Source):
            archives = (Archive(address, checksum or f"md5:{hashlib.md5(content).hexdigest()}"),)

    yield serve
    server.shutdown()
    server.server_close()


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
