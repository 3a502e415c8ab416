import socket
import threading
from functools import partial
from http.server import HTTPServer
from pathlib import Path

import pytest

from pmlbench.data import pinned

from servers import Quiet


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
