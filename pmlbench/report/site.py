"""Several boards as one static site, with a front page that ranks the methods over all of them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

from pmlbench.errors import InputError
from pmlbench.outputs import refuse_to_lose
from pmlbench.report import about
from pmlbench.report.board import Table, grouped, split_noise
from pmlbench.report.datasets import datasets_of
from pmlbench.report.metrics import Metric, find_metric
from pmlbench.report.overall import Ranking, Setting, rank_methods
from pmlbench.report.render import Rendering, gather, pages_folder, render_board
from pmlbench.report.writers.page import Link, templates
from pmlbench.store.folder import Store

_PLOT = "accuracy-and-cost.svg"
_SIZES = {1_000: "Under 1,000 rows", 10_000: "1,000 to 9,999 rows"}


@dataclass(frozen=True)
class Board:
    folder: Path
    name: str  # its folder's path in the site, such as "real" or "studies/field"
    about: about.About

    @property
    def title(self) -> str:
        return self.about.title or self.name

    @property
    def address(self) -> str:
        return f"{quote(self.name)}/index.html"


def write_site(
    folders: Sequence[Path], out: Path, *, metric: str = "map", plots: bool = True, plain_t_test: bool = False
) -> Path:
    """Render each board or store into a folder of `out`, which may be where it is already. Return the front page."""
    boards, ranked_by = _boards(folders, out), find_metric(metric)
    settings, rendered, files = [], [], dict[str, bytes]()
    for board in boards:
        folder, described = out / board.name, board.folder / about.FILE
        if described.is_file() and folder.resolve() != board.folder.resolve():
            files[f"{board.name}/{about.FILE}"] = described.read_bytes()
        top = "../" * len(Path(board.name).parts)
        others = [Link(one.title, "" if one is board else f"{top}{one.address}") for one in boards]
        navigation = [Link("Overview", f"{top}index.html"), *others]
        rendering = Rendering(plots=plots, plain_t_test=plain_t_test, title=board.title, navigation=navigation)
        description = board.about if described.is_file() else about.read_about(folder)
        rendered.append(render_board(gather([board.folder]), folder, description, rendering))
        tables = [section.table for section in rendered[-1].sections]
        settings += _settings(board, tables, ranked_by) if board.about.overall else []
    ranking = rank_methods("Overall", settings)
    points = {place.label: (place.seconds, place.rank) for place in ranking.places if place.seconds}
    if plots and points:
        files[_PLOT] = _draw(points)
    page = templates().get_template("front.html")
    text = page.render(
        navigation=[Link("Overview", ""), *(Link(board.title, board.address) for board in boards)],
        boards=boards,
        metric=ranked_by,
        overall=ranking,
        groups=_groups(settings),
        plot=plots and points and _PLOT,
        gap_caption=ranking.gap_caption,
    )
    files["index.html"], front = text.encode(), pages_folder(out, "site")
    refuse_to_lose(front.obstacles(files) + [path for one in rendered for path in one.obstacles()])
    for one in rendered:
        one.write()
    front.write(files, keep_earlier=True)  # a board that is left out, or rendered in place, still needs its description
    return out / "index.html"


def _boards(folders: Sequence[Path], out: Path) -> list[Board]:
    if out.is_dir() and Store(out).runs():
        raise InputError(f"{out} is itself a board or a store; give another --out, such as the folder above it.")
    boards: dict[str, Board] = {}
    for name, folder in (found for given in folders for found in _named_folders(given, out)):
        board = boards.setdefault(name.lower(), Board(folder, name, about.read_about(folder)))
        if board.folder.resolve() != folder.resolve():
            raise InputError(f"{board.folder} and {folder} would share a folder of the site; rename one of them.")
    return sorted(boards.values(), key=lambda board: (not board.about.overall, "/" in board.name))


def _named_folders(given: Path, out: Path) -> list[tuple[str, Path]]:
    """A folder with no runs of its own stands for the boards in it, which stay together in the site."""
    name, inner = given.resolve().name, [path for path in sorted(given.glob("*/")) if Store(path).is_board]
    if not inner or Store(given).runs() or given.resolve() == out.resolve():
        return [(name, given)]
    return [(f"{name}/{path.name}", path) for path in inner]


def _settings(board: Board, tables: Sequence[Table], metric: Metric) -> list[Setting]:
    """Return the columns of a board's largest table. Selection on the test set never counts."""
    fair = [table for table in tables if table.protocol.selection != "test" and table.rows]
    if not fair:
        return []
    table = max(fair, key=lambda table: len(table.runs))
    address = f"{board.address}#table={1 + tables.index(table)}"
    return [
        Setting(board.title, address, table, column, dataset, metric)
        for dataset in datasets_of(table)
        for column in dataset.columns
    ]


def _groups(settings: Sequence[Setting]) -> dict[str, list[Ranking]]:
    """Return a ranking for each kind of data that a reader may recognise."""
    kinds: dict[str, Callable[[Setting], str]] = {
        "By board": lambda setting: setting.board,
        "By domain": _domain,
        "By kind of noise": _noise,
        "By size": _size,
    }
    groups = {}
    for heading, kind in kinds.items():
        ordered = sorted(settings, key=lambda setting: setting.dataset.rows) if kind is _size else settings
        rankings = [rank_methods(title, members) for title, members in grouped(ordered, kind).items() if title]
        groups[heading] = [ranking for ranking in rankings if ranking.places]
    return {heading: rankings for heading, rankings in groups.items() if rankings}


def _domain(setting: Setting) -> str:
    return setting.dataset.source.domain.capitalize()


def _noise(setting: Setting) -> str:
    kind = split_noise(setting.column.noise)[0]
    return {"given": "Real candidates", "none": "No noise"}.get(kind, f"Synthetic, {kind}")


def _size(setting: Setting) -> str:
    return next((name for limit, name in _SIZES.items() if setting.dataset.rows < limit), "10,000 rows or more")


def _draw(points: dict[str, tuple[float, float]]) -> bytes:
    from pmlbench.report.plots import results, style  # matplotlib takes a second to import

    with style.styled():
        return style.to_bytes(results.rank_against_time(points), "svg")
