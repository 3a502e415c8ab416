"""Finding the features, labels and candidates among a file's named matrices."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse

from pmlbench.arrays import Binary, Indices
from pmlbench.data.formats import label_cells
from pmlbench.data.formats.columns import is_count
from pmlbench.data.formats.containers import Container, dense, open_container
from pmlbench.data.formats.matrix_extras import holds_names, label_names, listed_test_rows, lists_rows, row_lists
from pmlbench.data.formats.matrix_names import SPLITS, meanings, split_in
from pmlbench.data.formats.rewriting.matrices import Block, rewrite
from pmlbench.data.formats.votes import any_vote
from pmlbench.data.sizes import check_size
from pmlbench.data.table import ColumnSpec, Table, TableOptions
from pmlbench.errors import InputError, unknown_name
from pmlbench.text import abridged, numbered, split_list


@dataclass(eq=False)
class _Part:
    """One split's matrices, and the names that they were found under."""

    path: Path
    split: str
    keys: dict[str, str]
    matrices: dict[str, Any]  # only the features may be sparse
    transposed: set[str] = field(default_factory=set)
    columns: dict[str, tuple[int, int]] = field(default_factory=dict)  # of the labels, if one matrix holds all
    cells: dict[str, label_cells.Rows] = field(default_factory=dict)  # labels that are not yet matrices

    def block(self) -> Block:
        role = "candidates" if "candidates" in self.keys else "labels"
        return Block(
            self.path, self.keys[role], len(self.matrices[role]), role in self.transposed, self.columns.get(role)
        )

    def place(self, role: str) -> str:
        return f'{self.path}, "{self.keys[role]}"'


def read(paths: list[Path], options: TableOptions) -> Table:
    containers = [open_container(path, keep_sparse=True) for path in paths]
    parts = _parts(paths[0], containers[0], options)
    if len(paths) > 1:
        tests = _parts(paths[1], containers[1], options)
        if len(tests) > 1 or parts[-1].split == "test":
            raise InputError(f"{paths[0]} or {paths[1].name} has a split of its own; give --test-file none.")
        tests[0].split = "test"
        parts += tests
    reading = [note for part in parts for note in _orient(part, parts, options.orientation)]
    features, names_in_cells = _stacked(parts, "features"), _convert_cells(parts)
    rows, has_test = features.shape[0], len(parts) > 1 and parts[-1].split == "test"
    test_only = has_test and [part for part in parts if "labels" in part.keys] == parts[-1:]
    test_only = test_only and "candidates" in parts[0].keys
    labels, candidates = _label_matrix(parts[-1:] if test_only else parts, "labels"), _label_matrix(parts, "candidates")
    classes = (labels if labels is not None else np.asarray(candidates)).shape[1]
    if candidates is not None and candidates.shape[1] != classes:
        raise InputError(f"{paths[0]} has {classes} labels but {candidates.shape[1]} candidate columns; match them.")
    check_size(paths[0], *features.shape, stored=features.nnz if sparse.issparse(features) else None)
    check_size(paths[0], rows, classes, "labels")
    names, listed = () if names_in_cells else label_names(containers[0], classes), dict[str, Any]()
    if has_test:
        test_rows: Indices | None = np.arange(rows - parts[-1].matrices["features"].shape[0], rows)
    else:
        listed = row_lists(paths[0], containers[0], _named(paths[0], containers[0], options.drop))
        test_rows = listed_test_rows(paths[0], listed, rows)
        reading += [] if test_rows is None else ["the test rows are those that the file lists"]
    problems = []
    for path, container in zip(paths, containers, strict=True):
        used = {key for part in parts if part.path == path for key in part.keys.values()}
        used |= {*_named(path, container, options.drop), *filter(holds_names, container if names else ())}
        used |= set() if test_rows is None else listed.keys()
        if unused := [key for key in container if key not in used]:
            problems.append(
                f"not read from {path.name}: {abridged(unused, 10)}; rename a split's matrices, or use --drop."
            )
    return Table(
        name=paths[0].stem,
        features=features,
        labels=None if test_only else labels,
        test_labels=labels if test_only else None,
        candidates=candidates,
        label_names=names_in_cells or names or numbered("label", classes),
        feature_names=numbered("feature", features.shape[1]),
        test_rows=test_rows,
        columns=features.shape[1],
        reading=tuple(reading),
        problems=tuple(problems),
        rewrite=None if any(part.cells for part in parts) else partial(rewrite, [part.block() for part in parts]),
    )


def read_features(path: Path, width: int, options: TableOptions) -> Any:
    """Return the features of every split, in order. Their `width` tells which way they lie."""
    container = open_container(path, keep_sparse=True)
    keys = [key for key in container if key not in _named(path, container, options.drop)]
    known = meanings(keys)
    by_split = {split: [key for key in known if known[key] == (split, "features")] for split in ("", *SPLITS)}
    chosen = by_split.pop("")
    if by_split["train"]:
        chosen = []
    chosen += [key for of_split in by_split.values() for key in of_split]
    unknown = [key for key in keys if key not in known]
    if not (chosen := chosen or unknown * (len(unknown) == 1)):
        raise InputError(f"{path} holds {', '.join(keys)}, and none is known as the features; name one `features`.")
    parts = []
    for key in chosen:
        if (matrix := container[key]()).dtype == object:
            matrix = _side_by_side(path, key, matrix, [sum(math.prod(view.shape) for view in matrix) // width])
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or width not in matrix.shape or 0 in matrix.shape:
            raise InputError(f'{path}, "{key}" has shape {matrix.shape}; give a matrix of {width} features a row.')
        parts.append(matrix if matrix.shape[1] == width else matrix.T)
    return _joined(parts).astype(np.float64, copy=False)


def _joined(blocks: list[Any]) -> Any:
    """Return blocks of features one below the other: in float32 if all are, and sparse if any is."""
    kind = np.float32 if np.result_type(*(block.dtype for block in blocks)) == np.float32 else np.float64
    if any(map(sparse.issparse, blocks)):
        return sparse.vstack([sparse.csr_array(block, dtype=kind) for block in blocks], format="csr")
    if len(blocks) == 1:
        return np.ascontiguousarray(blocks[0], kind)
    return np.concatenate(blocks, out=np.empty((sum(map(len, blocks)), blocks[0].shape[1]), kind))


def _side_by_side(path: Path, key: str, views: Any, sizes: Sequence[int]) -> Any:
    """Join a cell array of views, or of a vector for each instance. `sizes` are the numbers of rows that fit."""
    rows = {size for size in sizes if all(view.ndim == 2 and size in view.shape for view in views)}
    vectors = len({view.shape for view in views}) == 1 and 1 in views[0].shape
    if vectors and len(views) in sizes and not rows and all(view.dtype.kind in "biuf" for view in views):
        return _joined([view.reshape(1, -1) for view in views])
    per_instance = len(views) in sizes and (vectors or len(views) > max(rows, default=0))  # a vector or a bag each
    if len(rows) != 1 or per_instance or any(view.dtype.kind not in "biuf" for view in views):
        raise InputError(
            f'{path}, "{key}": its cells are not views with a row an instance, nor clearly one vector for each '
            "instance; save them as one matrix."
        )
    return _joined([view.T if view.shape[0] in rows else view for view in views]).T


def _named(path: Path, container: Container, spec: ColumnSpec | None) -> list[str]:
    names = split_list(str(spec)) if isinstance(spec, str | int) else list(spec or ())
    by_lower_case = {key.lower(): key for key in container}
    if unknown := [name for name in names if name.lower() not in by_lower_case]:
        raise InputError(f"{path}: {unknown_name('matrix', unknown[0], container)}")
    return [name if name in container else by_lower_case[name.lower()] for name in names]


def _parts(path: Path, container: Container, options: TableOptions) -> list[_Part]:
    if any(map(is_count, (options.labels, options.candidates))):
        return _parts_of_one_matrix(path, container, options)
    known = meanings(container)
    chosen = {role: _named(path, container, getattr(options, role)) for role in ("labels", "candidates")}
    taken = {*chosen["labels"], *chosen["candidates"], *_named(path, container, options.drop)}
    found: dict[str, dict[str, str]] = {}
    for role, keys in chosen.items():
        for key in keys:
            split = known[key][0] if key in known else split_in(key)
            if (first := found.setdefault(split, {}).setdefault(role, key)) != key:
                raise InputError(f'{path}: "{first}" and "{key}" are of one split; give --{role} one for each split.')
    fixed = {(split, role) for split, roles in found.items() for role in roles}
    for key in container:
        if key not in taken and (meaning := known.get(key)) and meaning not in fixed:
            split, role = meaning
            if other := found.setdefault(split, {}).get(role):
                cure = "leave one out with --drop" if role == "features" else f"name one with --{role}"
                raise InputError(f'{path}: both "{other}" and "{key}" could be the {role}; {cure}.')
            found[split][role] = key
    whole = found.pop("", {})
    if "features" not in found.get("train", {}) or "features" not in whole:  # such as partial_labels beside train_data
        found["train"] = whole | found.get("train", {})
    spare = [key for key in container if key not in taken and key not in known]
    spare = [key for key in spare if "." not in key] or spare
    if list(found) == ["train"] and found["train"] and "features" not in found["train"] and len(spare) == 1:
        found["train"]["features"] = spare[0]
    splits = [split for split in SPLITS if found.get(split)] or ["train"]
    return [_load(path, container, split, found[split]) for split in splits]


def _parts_of_one_matrix(path: Path, container: Container, options: TableOptions) -> list[_Part]:
    """Cut the labels off the features, where --labels or --candidates counts their columns."""
    dropped = _named(path, container, options.drop)
    keys = [key for key in container if not (key in dropped or holds_names(key) or lists_rows(key))]
    by_split = {split_in(key) or "train": key for key in keys}
    counts = {role: spec for role in ("labels", "candidates") if (spec := getattr(options, role)) is not None}
    if not keys or len(by_split) < len(keys) or not all(map(is_count, counts.values())):
        raise InputError(
            f"{path} holds {', '.join(keys)}, but a count of label columns needs one matrix for each split; "
            "name the labels' matrix with --labels, or leave the others out with --drop."
        )
    parts = []
    for split, key in ((split, by_split[split]) for split in SPLITS if split in by_split):
        part = _Part(path, split, dict.fromkeys(("features", *counts), key), {})
        matrix = _numbers(container[key](), part, "features")
        if options.orientation == "columns":
            matrix, part.transposed = matrix.T, set(counts)
        width = matrix.shape[1]
        for role, count in ((role, int(spec)) for role, spec in counts.items()):
            part.columns[role] = (0, count) if count >= 0 else (width + count, width)
            part.matrices[role] = dense(path, matrix[:, slice(*part.columns[role])])
        taken = [column for span in part.columns.values() for column in range(*span)]
        if not 0 < len(set(taken)) == len(taken) < width:
            raise InputError(f'{path}, "{key}" has {width} columns; count labels and candidates at its two ends.')
        part.matrices["features"] = matrix[:, np.setdiff1d(np.arange(width), taken)]
        parts.append(part)
    return parts


def _load(path: Path, container: Container, split: str, keys: dict[str, str]) -> _Part:
    held = f"{path} holds {', '.join(container) or 'no matrix'}"
    if not keys.keys() - {"features"}:
        counting = " or, if they are columns beside the features, count them: 6 for the first six, -6 for the last six"
        cure = counting if split == "train" else f", or give --drop {keys['features']}"
        raise InputError(f"{held}, and none is known as the {split} labels; name them with --labels{cure}.")
    if "features" not in keys:
        raise InputError(f"{held}, and none is known as the {split} features; leave out the others with --drop.")
    part = _Part(path, split, keys, {role: container[key]() for role, key in keys.items()})
    for role in sorted(keys.keys() - {"features"}):
        if (matrix := part.matrices[role]).dtype.kind in "OU":
            part.cells[role] = label_cells.rows_of(path, part.place(role), part.matrices.pop(role))
            continue
        part.matrices[role] = dense(path, _numbers(matrix[:, None] if matrix.ndim == 1 else matrix, part, role))
    if (features := part.matrices["features"]).dtype == object:
        sizes = [*map(len, part.cells.values())] or part.matrices["labels" if "labels" in keys else "candidates"].shape
        features = _side_by_side(path, keys["features"], features, sizes)
    part.matrices["features"] = _numbers(features, part, "features")
    return part


def _numbers(matrix: Any, part: _Part, role: str) -> Any:
    if matrix.ndim != 2 or matrix.dtype.kind not in "biuf" or 0 in matrix.shape:
        raise InputError(f"{part.place(role)} is not a matrix of real numbers; save the {role} as one.")
    return matrix


def _orient(part: _Part, parts: list[_Part], orientation: str | None) -> list[str]:
    """Put the instances in rows. The features stay as stored unless no label matrix fits them so."""
    if part.columns:
        return [f'{role}: columns {a + 1} to {b} of "{part.keys[role]}"' for role, (a, b) in part.columns.items()]
    matrices, notes = part.matrices, {role: f'{role}: "{key}"' for role, key in part.keys.items()}
    roles = [role for role in matrices if role != "features"]
    if not (possible := [*map(len, part.cells.values())]):
        first = matrices[roles[0]].shape
        possible = first if orientation is None else [first[orientation == "columns"]]
    if matrices["features"].shape[0] not in possible and matrices["features"].shape[1] in possible:
        matrices["features"], notes["features"] = matrices["features"].T, f"{notes['features']}, transposed"
    rows = matrices["features"].shape[0]
    for role, cells in part.cells.items():
        if len(cells) != rows:
            raise InputError(f"{part.place(role)} has {len(cells)} cells for {rows} rows of features; give one a row.")
    for role in roles:
        shape = matrices[role].shape
        if shape == (rows, rows) and rows > 1 and orientation is None:
            raise InputError(
                f"{part.place(role)} is {rows} × {rows}, so its instances could lie either way; "
                "give --orientation rows or --orientation columns."
            )
        fitting = [axis for axis, size in zip(("rows", "columns"), shape, strict=True) if size == rows]
        if not fitting or (orientation and orientation not in fitting):
            raise InputError(
                f"{part.place(role)} is {shape[0]} × {shape[1]}, but there are {rows} rows of features; "
                f"{'correct --orientation' if fitting else 'give each instance its labels'}."
            )
        if (orientation or fitting[0]) == "columns":
            matrices[role], notes[role] = matrices[role].T, f"{notes[role]}, transposed"
            part.transposed.add(role)
    return [f"{part.split} {note}" if len(parts) > 1 else note for note in notes.values()]


def _convert_cells(parts: list[_Part]) -> tuple[str, ...]:
    """Turn cells of labels into matrices, and return the names that they hold."""
    if not (arrays := {part.place(role): rows for part in parts for role, rows in part.cells.items()}):
        return ()
    widths = [matrix.shape[1] for part in parts for role, matrix in part.matrices.items() if role != "features"]
    names, matrices = label_cells.as_matrices(parts[0].path, arrays, widths)
    for part in parts:
        part.matrices |= {role: matrices[part.place(role)] for role in part.cells}
    return names


def _stacked(parts: list[_Part], role: str) -> Any:
    widths = [part.matrices[role].shape[1] for part in parts]
    if len(set(widths)) > 1:
        raise InputError(f"{parts[-1].path}: the splits have {' and '.join(map(str, widths))} {role}; match them.")
    blocks = [part.matrices[role] for part in parts]
    return _joined(blocks) if role == "features" else np.concatenate(blocks)


def _label_matrix(parts: list[_Part], role: str) -> Binary | None:
    if not any(role in part.matrices for part in parts):
        return None
    for part in parts:
        if role in part.matrices:
            cure = ", the count, or --orientation" * bool(part.columns)
            part.matrices[role] = _binary(part.matrices[role], part.place(role), role, f"correct that entry{cure}")
        elif role == "candidates" and part.split == "test":  # test rows need none
            part.matrices[role] = part.matrices["labels"]
        else:
            raise InputError(
                f"{part.path} has no {role} for its {part.split} rows; add them, or name them with --{role}."
            )
    return np.ascontiguousarray(_stacked(parts, role))


def _binary(matrix: NDArray[Any], place: str, role: str, cure: str) -> Binary:
    def entry(row: int, column: int) -> str:
        return f"{place}, instance {row + 1}, label {column + 1}"

    matrix = any_vote(matrix, entry) if role == "candidates" else matrix
    absent = -1 if matrix.dtype.kind in "if" and (matrix == -1).any() else 0
    wrong = (matrix != 1) & (matrix != absent)
    if wrong.any():
        row, column = np.argwhere(wrong)[0]
        raise InputError(
            f"{entry(row, column)}: found {matrix[row, column]:g}, but labels are all 0 or 1, or all -1 or +1; {cure}."
        )
    return (matrix == 1).astype(np.int32)
