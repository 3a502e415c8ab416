"""Sets that come as their makers' archives."""

import hashlib
import io
import tarfile
import zipfile
from pathlib import Path

import pytest

from pmlbench.data.sources import Archive, Source, register_dataset

from servers import Cutting, Quiet, files_in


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


def test_an_archive_far_beyond_its_size_is_not_stored(cli, publish):
    publish("set.zip", bytes(3 * 2**20), size=1000)

    result = cli("datasets", "download", "served")

    assert (result.status, files_in("data")) == (2, [])
    assert "more than the file's 1,000 bytes" in result.err
