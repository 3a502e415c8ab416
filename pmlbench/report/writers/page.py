"""A board as one static page, which works from a file and with no network."""

from collections.abc import Sequence
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from pmlbench.digests import digest_json
from pmlbench.report.board import Column, Row
from pmlbench.report.chapters import Chapter
from pmlbench.report.standings import METRICS

_TEMPLATES = Path(__file__).parent / "templates"


def templates(*others: Path) -> Environment:
    """Return the board's templates, and those in other folders. Every value that they show is escaped."""
    return Environment(
        loader=FileSystemLoader([*others, _TEMPLATES]),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )


def page(chapters: Sequence[Chapter], downloads: Sequence[str]) -> str:
    rows = [row for chapter in chapters for row in (*chapter.table.rows, *chapter.table.swept) if row.records]
    return (
        templates()
        .get_template("index.html")
        .render(
            chapters=chapters,
            downloads=downloads,
            metrics=list({key: METRICS[key] for chapter in chapters for key in chapter.browsable}.values()),
            datasets=sorted({column.dataset for chapter in chapters for column in chapter.table.columns}),
            cards=dict(sorted({row.variant.method: row.card for row in rows}.items())),
            anchor=_anchor,
        )
    )


def _anchor(chapter: Chapter, row: Row, column: Column) -> str:
    return f"cell-{digest_json([chapter.number, row.label, str(column)])[:8]}"
