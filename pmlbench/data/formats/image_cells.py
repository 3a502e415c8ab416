"""A Parquet column of images: of their files' bytes or, as on the Hugging Face Hub, of bytes and paths."""

import io
from typing import Any, NamedTuple

from pmlbench.data.formats.cells import is_image_name
from pmlbench.data.images import opens_as_image

_SAMPLED_ROWS = 100


class ImageCell(NamedTuple):
    content: bytes | None
    path: str  # only a name if there is content, and else where the image is kept; it may be empty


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
