"""Request handlers for the download tests, which serve on loopback."""

import gzip
from contextlib import suppress
from http.server import SimpleHTTPRequestHandler
from pathlib import Path


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


class Cutting(Quiet):
    def copyfile(self, source, output):
        output.write(source.read()[:-10])


def files_in(folder):
    return sorted(path.relative_to(folder).as_posix() for path in Path(folder).rglob("*") if path.is_file())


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


def flooding(form):
    """Return a handler that sends 300 MB: "plain", "compressed" or with a "redirect"."""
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

    return Flooding
