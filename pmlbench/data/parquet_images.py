"""Finding the images inside Parquet files."""

from pathlib import Path
from typing import Any

from pmlbench.data.formats import records
from pmlbench.data.formats.image_cells import ImageCell, holds_images, image_cells
from pmlbench.data.formats.spreadsheet import Spreadsheet
from pmlbench.errors import InputError


def read(sheet: Spreadsheet, among: dict[int, str]) -> tuple[int, list[ImageCell]] | None:
    """Return the column that holds images, if one of these does, and its cells in all of the sheet's files."""
    if any(kind != records.PARQUET for kind, _ in sheet.files.values()):
        return None
    tables = {path: records.read_parquet(path) for path in sheet.files}

    def column_of(path: Path, column: int) -> Any:
        return tables[path].column(sheet.files[path][1][column])

    first, (_, positions) = next(iter(sheet.files.items()))
    found = [column for column in among if column in positions and holds_images(column_of(first, column))]
    if not found:
        return None
    if len(found) > 1:
        raise InputError(
            f'{first}: both "{among[found[0]]}" and "{among[found[1]]}" hold images; leave one out with --drop.'
        )
    sheet.require(found)
    cells = {path: image_cells(column_of(path, found[0])) for path in tables}
    if odd := [path for path in tables if not cells[path]]:
        raise InputError(f'{odd[0]}: "{among[found[0]]}" holds no images; store them as {first} does.')
    return found[0], [cells[path][number - 1] for path, number in sheet.lines]
