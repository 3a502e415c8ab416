"""A Parquet column of images: of their files' bytes or, as on the Hugging Face Hub, of bytes and paths."""

import io
from pathlib import Path
from typing import Any, NamedTuple

from pmlbench.data.formats import records
from pmlbench.data.formats.cells import is_image_name
from pmlbench.data.formats.spreadsheet import Spreadsheet
from pmlbench.data.images import opens_as_image
from pmlbench.errors import InputError

_SAMPLED_ROWS = 100


class ImageCell(NamedTuple):
    content: bytes | None
    path: str  # only a name if there is content, and else where the image is kept; it may be empty


def find_images(sheet: Spreadsheet, among: dict[int, str]) -> tuple[int, list[ImageCell]] | None:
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


def holds_images(column: Any) -> bool:
    """Tell by the content, since sound and documents are stored in the same way."""
    return any(
        is_image_name(cell.path) or (cell.content and opens_as_image(io.BytesIO(cell.content)))
        for cell in image_cells(column.slice(0, _SAMPLED_ROWS))
    )


def image_cells(column: Any) -> list[ImageCell]:
    """Return no cells for a column of another type."""
    import pyarrow

    binary = pyarrow.binary(), pyarrow.large_binary()
    if column.type in binary:
        return [ImageCell(content, "") for content in column.to_pylist()]
    fields = {field.name: field.type for field in column.type} if pyarrow.types.is_struct(column.type) else {}
    if fields.get("bytes") not in (*binary, pyarrow.null()):
        return []
    return [ImageCell(one and one["bytes"], str((one and one.get("path")) or "")) for one in column.to_pylist()]
