"""Asking a web server for a file: patiently if the server is busy, and never for much more than the file's size."""

import logging
import tarfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import PurePosixPath
from typing import IO, Any
from urllib.parse import unquote

import requests
from requests.adapters import HTTPAdapter
from urllib3 import BaseHTTPResponse, Retry
from urllib3.exceptions import HTTPError, InvalidHeader

from pmlbench import progress

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS, _LONGEST_WAIT_SECONDS, _RETRIES = 60, 120, 4
_BUSY = (429, 502, 503, 504)
_CHUNK_BYTES = 2**16
_SPARE_BYTES = 2**20  # so that another version of a file is told by its checksum
_MOST_UNPACKED_BYTES = 2**29  # of a repository, up to the last file that is wanted. COCO's labels alone take 138 MB


class FetchError(Exception):
    """A server did not give the file. The caller knows the cure."""


def fetch(address: str, file: IO[bytes], size: int | None) -> None:
    """Write what is at `address` to `file`. `size` is the bytes to expect, if that is known."""
    name, written = PurePosixPath(unquote(address)).name, 0
    with _response(address) as response, progress.task(name, size) as advance:
        for chunk in response.iter_content(_CHUNK_BYTES):
            written += len(chunk)
            if size is not None and written > size + _SPARE_BYTES:
                raise FetchError(f"the server sends more than the file's {size:,} bytes")
            file.write(chunk)
            advance(len(chunk))


def fetch_members(address: str, size_of: Callable[[str], int | None], count: int) -> dict[str, bytes]:
    """Return files of a .tar.gz archive, by their paths under its top folder.

    `size_of` gives a path's most bytes, or None if it is not wanted. The archive is read as it arrives, and only until
    `count` files are found.
    """
    found: dict[str, bytes] = {}
    with _response(address) as response, progress.task("Reading the archive", count) as advance:
        response.raw.decode_content = True
        with tarfile.open(fileobj=response.raw, mode="r|*") as archive:
            for member in archive:
                path = member.name.partition("/")[2]
                if member.offset_data + member.size > _MOST_UNPACKED_BYTES:
                    raise FetchError(f"the archive unpacks to more than {_MOST_UNPACKED_BYTES:,} bytes")
                if (size := size_of(path)) is not None and member.isfile() and (file := archive.extractfile(member)):
                    # A longer file then fails its checksum. A read of more than the file holds can leave a memory
                    # mapping behind, and Linux allows fewer of those than COCO has label files.
                    found[path] = file.read(min(member.size, size + 1))
                    advance(1)
                if len(found) == count:
                    break
    return found


class _BoundedRetry(Retry):
    """Waits as long as Retry-After asks, or else gives up at once. It never asks again too early."""

    def get_retry_after(self, response: BaseHTTPResponse) -> float | None:
        try:
            seconds = super().get_retry_after(response)
        except InvalidHeader:
            return None
        if seconds and seconds > _LONGEST_WAIT_SECONDS:
            raise FetchError(f"the server is busy, and asks for a wait of {seconds:.0f} s or more")
        if seconds:
            logger.warning("The server is busy; waiting %.0f s, as it asks.", seconds)
        return seconds


@contextmanager
def _response(address: str) -> Iterator[requests.Response]:
    retry = _BoundedRetry(_RETRIES, connect=0, read=0, status_forcelist=_BUSY, backoff_factor=1, raise_on_status=False)
    try:
        with requests.Session() as session:
            for scheme in ("http://", "https://"):
                session.mount(scheme, HTTPAdapter(max_retries=retry))
            session.hooks["response"].append(_close_if_redirect)
            with session.get(address, stream=True, timeout=_TIMEOUT_SECONDS) as response:
                response.raise_for_status()
                yield response
    except (OSError, HTTPError, tarfile.TarError, zlib.error) as error:
        raise FetchError(f"{type(error).__name__}: {error}") from error


def _close_if_redirect(response: requests.Response, **_: Any) -> None:
    if response.is_redirect:  # requests would hold its body in memory, however long
        response.close()
