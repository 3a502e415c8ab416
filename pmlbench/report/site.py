"""Several boards as one static site, with a front page that ranks the methods over all of them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from pmlbench.errors import InputError
from pmlbench.outputs import refuse_to_lose
from pmlbench.report import about
from pmlbench.report.front import Listing, front_page
from pmlbench.report.metrics import find_metric
from pmlbench.report.render import Rendering, gather, pages_folder, render_board, tabulate_board
from pmlbench.report.writers.page import Link
from pmlbench.store.folder import Store, collector_paused


@dataclass(frozen=True)
class Board:
    folder: Path
    name: str  # its folder's path in the site, such as "real" or "studies/field"
    about: about.About


@collector_paused()
def write_site(
    folders: Sequence[Path], out: Path, *, metric: str = "map", plots: bool = True, plain_t_test: bool = False
) -> Path:
    """Render each board or store into a folder of `out`, which may be where it is already. Return the front page."""
    boards, ranked_by = _boards(folders, out), find_metric(metric)
    ours = tuple(name for board in boards for name in board.about.ours)
    listed, files = {}, dict[str, bytes]()
    for board in boards:
        folder, described = out / board.name, board.folder / about.FILE
        if described.is_file() and folder.resolve() != board.folder.resolve():
            files[f"{board.name}/{about.FILE}"] = described.read_bytes()
        description = board.about if described.is_file() else about.read_about(folder)
        title = description.title or board.name
        description = description.model_copy(update={"title": title, "ours": (*ours, *description.ours)})
        tabulated = tabulate_board(gather([board.folder]), folder, description, plain_t_test)
        listing = Listing(
            title=title,
            address=f"{quote(board.name)}/index.html",
            about=description,
            tables=tabulated.tables,
            is_study="/" in board.name and not description.overall,
        )
        listed[listing] = tabulated
    listings = sorted(listed, key=lambda listing: listing.precedence)
    rendered = [
        render_board(listed[listing], Rendering(plots=plots, navigation=_navigation(listings, listing)))
        for listing in listings
    ]
    files |= front_page(listings, _navigation(listings, None), ranked_by, plots)
    front = pages_folder(out, "site")
    refuse_to_lose(front.obstacles(files) + [path for one in rendered for path in one.obstacles()])
    for one in rendered:
        one.write()
    front.write(files, keep_earlier=True)  # a board that is left out, or rendered in place, still needs its description
    return out / "index.html"


def _navigation(boards: Sequence[Listing], page: Listing | None) -> list[Link]:
    """Return a page's links to the front page, to each main board, and to the list of studies."""
    top = "../" * page.address.count("/") if page else ""
    front = f"{top}index.html" * bool(page)
    links = [Link(one.title, "" if one is page else f"{top}{one.address}") for one in boards if not one.is_study]
    return [Link("Overview", front), *links, *[Link("Studies", f"{front}#studies")] * (len(links) < len(boards))]


def _boards(folders: Sequence[Path], out: Path) -> list[Board]:
    if out.is_dir() and Store(out).runs():
        raise InputError(f"{out} is itself a board or a store; give another --out, such as the folder above it.")
    boards: dict[str, Board] = {}
    for name, folder in (found for given in folders for found in _named_folders(given, out)):
        board = boards.setdefault(name.lower(), Board(folder, name, about.read_about(folder)))
        if board.folder.resolve() != folder.resolve():
            raise InputError(f"{board.folder} and {folder} would share a folder of the site; rename one of them.")
    return list(boards.values())


def _named_folders(given: Path, out: Path) -> list[tuple[str, Path]]:
    """A folder with no runs of its own stands for the boards in it, which stay together in the site."""
    name, inner = given.resolve().name, [path for path in sorted(given.glob("*/")) if Store(path).is_board]
    if not inner or Store(given).runs() or given.resolve() == out.resolve():
        return [(name, given)]
    return [(f"{name}/{path.name}", path) for path in inner]
