"""Parquet files, which are measured before they are unpacked."""

from pathlib import Path
from typing import Any

from pmlbench.compression import TEXT_GROWTH, Growth, opened
from pmlbench.data.formats.cells import as_typed
from pmlbench.data.sizes import check_cells, check_size
from pmlbench.errors import InputError
from pmlbench.parsing import MOST_DEPTH, parse_json, too_deep

# Measured: columns of one repeated value hold 290 values a byte, and 3,000 labels with one on each row hold 140.
_VALUE_GROWTH = Growth(10**7, 200, "values", "save mostly zero features as a sparse matrix")
_BYTE_GROWTH = TEXT_GROWTH._replace(cure="save it as plain JSON Lines")
_BATCH_ROWS = 2**16


def read_parquet(path: Path) -> Any:
    from pyarrow import ArrowException, parquet

    with opened(path) as file:
        try:
            reader = parquet.ParquetFile(file)
            _check_declared(path, reader.metadata)
            _check_repeated(path, file, reader.metadata)
            return reader.read()
        except MemoryError:  # Arrow's own is an ArrowException too
            raise
        except ArrowException as error:
            raise InputError(f"{path} is cut short or damaged ({error}); copy or save it again.") from error


def class_names(path: Path) -> dict[str, tuple[str, ...]]:
    """Return, by column, the names that the numbers of a Hugging Face `ClassLabel` stand for."""
    from pyarrow import parquet

    with opened(path) as file:
        metadata = parquet.read_schema(file).metadata or {}
    match parse_json(metadata.get(b"huggingface", b"{}").decode(errors="replace"), path):
        case {"info": {"features": dict(features)}}:
            return {as_typed(column): names for column, feature in features.items() if (names := _names(feature))}
    return {}


def _names(feature: Any) -> tuple[str, ...]:
    match feature:
        case {"_type": "ClassLabel", "names": list(names)}:
            return tuple(as_typed(str(name)) for name in names)
        case [item] | {"feature": item}:  # a list, a Sequence, a List or a LargeList
            return _names(item)
    return ()


def _chunks(metadata: Any, group: int) -> list[Any]:
    return [*map(metadata.row_group(group).column, range(metadata.num_columns))]


def _check_declared(path: Path, metadata: Any) -> None:
    check_size(path, metadata.num_rows, metadata.num_columns)
    columns = [*map(metadata.schema.column, range(metadata.num_columns))]
    if any(column.path.count(".") > 2 * MOST_DEPTH for column in columns):  # a list adds two parts to a path
        raise too_deep(str(path))
    values = size = 0
    for group in range(metadata.num_row_groups):
        for column, chunk in zip(columns, _chunks(metadata, group), strict=True):
            values += chunk.num_values
            if chunk.physical_type.endswith("BYTE_ARRAY"):
                size += max(chunk.total_uncompressed_size, chunk.num_values * column.length)
    _VALUE_GROWTH.check(path, values)
    _BYTE_GROWTH.check(path, size)
    check_cells(path, metadata.num_rows * metadata.num_columns)


def _check_repeated(path: Path, file: Any, metadata: Any) -> None:
    """Add up the texts. A file may store a text, or a start that texts share, once for any number of rows."""
    from pyarrow import parquet

    size = 0
    for group in range(metadata.num_row_groups):
        texts = {at: chunk for at, chunk in enumerate(_chunks(metadata, group)) if chunk.physical_type == "BYTE_ARRAY"}
        # Arrow cannot keep a delta encoding packed, so only as many rows as surely fit are unpacked at a time.
        deltas = {at: chunk.total_uncompressed_size for at, chunk in texts.items() if "DELTA" in str(chunk.encodings)}
        rows = min(_BATCH_ROWS, 1 + _BYTE_GROWTH.floor // (1 + sum(deltas.values())))
        reader = parquet.ParquetFile(file, metadata=metadata, read_dictionary=[*texts.keys() - deltas.keys()])
        for batch in reader.reader.iter_batches(rows, [group], [*texts]) if texts else ():
            size += sum(map(_unpacked_size, batch.columns))
            _BYTE_GROWTH.check(path, size)


def _unpacked_size(array: Any) -> int:
    from pyarrow import compute, types

    if types.is_dictionary(array.type):
        return compute.sum(compute.binary_length(array.dictionary).take(array.indices)).as_py() or 0
    if types.is_struct(array.type):
        return sum(map(_unpacked_size, array.flatten()))
    if hasattr(array, "storage"):
        return _unpacked_size(array.storage)
    return _unpacked_size(array.values) if types.is_nested(array.type) else array.nbytes
