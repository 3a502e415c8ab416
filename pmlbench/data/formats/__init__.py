"""Reading tabular files. The format is told from the content, with the suffix as a hint."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import csr_array, issparse

from pmlbench.compression import fitting_in_memory
from pmlbench.data.formats import arff, containers, delimited, libsvm, matrices, records, spreadsheet
from pmlbench.data.formats.split_files import read_splits, with_test_file
from pmlbench.data.sizes import dense_or_sparse
from pmlbench.data.table import ColumnSpec, Table, TableOptions
from pmlbench.data.texts import Texts
from pmlbench.errors import InputError, unknown_name
from pmlbench.text import counted, read_text

_CHOICES = {"orientation": ("rows", "columns"), "decimal": ("point", "comma")}


def read_table(
    path: str | Path | Any,
    labels: ColumnSpec | None = None,
    *,
    candidates: ColumnSpec | None = None,
    drop: ColumnSpec | None = None,
    text: str | None = None,
    group: str | None = None,
    test_file: str | Path | None = None,
    orientation: str | None = None,
    decimal: str | None = None,
    separator: str | None = None,
    header: int | None = None,
    sparse: bool = False,
) -> Table:
    """Read a MATLAB, NumPy, ARFF, LIBSVM, CSV, Parquet or JSON Lines file, or a pandas data frame.

    Where the file is ambiguous, `InputError` names the option to give.
    `labels` is a list of column names, a pattern such as "tag_*", 6 for the first six columns or -6 for the last six.
    `group` names a column, such as a patient's id, that is no feature and gives the table's `groups`.
    A file named like "birds-train" is read with the "birds-test" beside it, unless `test_file` is another or "none".
    With `text`, the features are that column's `Texts`. A sparse file gives a CSR array where a dense one would not
    fit in memory or, with `sparse`, would pass 512 MB.
    """
    options = TableOptions(
        labels=labels,
        candidates=candidates,
        drop=drop,
        text=text,
        group=group,
        test_file=None if test_file is None else Path(test_file),
        orientation=orientation,
        decimal=decimal,
        separator=separator,
        header=header,
    )
    for key, choices in _CHOICES.items():
        if (value := getattr(options, key)) not in (None, *choices):
            raise unknown_name(key, str(value), choices)
    if hasattr(path, "columns"):
        if test_file is not None:
            raise InputError('a data frame takes no test_file; mark its test rows in a column named "split".')
        return _checked(replace(delimited.read(spreadsheet.of_frame(path), options), rewrite=None), records.FRAME)
    name, paths = with_test_file(Path(path).expanduser(), options.test_file)
    with fitting_in_memory(paths[0]):
        table = read_splits(partial(_read, options=options), paths, test_was_named=test_file is not None)
        features = dense_or_sparse(paths[0], table.features, prefer_sparse=sparse)
    return _checked(replace(table, name=name, features=features), paths[0])


def _read(paths: list[Path], options: TableOptions) -> Table:
    if containers.is_container(paths[0]):
        if options.text is not None:
            raise InputError(f"{paths[0]} holds matrices, and no column of texts; leave out --text.")
        if options.group is not None:
            raise InputError(f"{paths[0]} holds matrices, and no column of groups; leave out --group.")
        return matrices.read(paths, options)
    if records.kind_of(paths[0]):
        return delimited.read(spreadsheet.read(paths, options), options)
    texts = {path: read_text(path) for path in paths}
    for path, text in texts.items():
        if not text.strip():
            raise InputError(f"{path} is empty; give a file with a row for each instance.")
    if arff.recognises(paths[0], texts[paths[0]]):
        return arff.read(texts, options)
    if options.text is None and libsvm.recognises(paths[0], texts[paths[0]]):
        return libsvm.read(texts, options)
    del texts
    return delimited.read(spreadsheet.read(paths, options), options)


def _check_features(table: Table, path: Path) -> list[str]:
    """Refuse features that nothing can be learnt from, and return what is merely odd."""
    features = table.features
    if isinstance(features, Texts):
        return [f"{counted(empty, 'row')} without a text."] if (empty := features.strings.count("")) else []
    if not all(features.shape):
        lacking = "feature column" if features.shape[0] else "row"
        raise InputError(f"{path} has no {lacking}; check the file, --labels and --drop, or name a column with --text.")
    values = csr_array(features).data if issparse(features) else features
    if np.isinf(values).any():
        row, column = min(zip(*(abs(features) == np.inf).nonzero(), strict=True))
        raise InputError(
            f'{path}, row {row + 1}, feature "{table.feature_names[column]}": found an infinite value; '
            "give a finite one, or mark it as missing."
        )
    missing = int(np.isnan(values).sum())
    return [f"{counted(missing, 'feature value')} missing; each is imputed from the training rows."] * bool(missing)


def _repeated_test_rows(table: Table) -> int:
    """Count the test rows that have the inputs and the labels of a training row."""
    features = table.features

    def key(row: int) -> int:
        if isinstance(features, Texts):
            parts = [features.strings[row].encode(errors="replace")]
        elif isinstance(features, np.ndarray):
            parts = [features[row].tobytes()]
        else:
            span = slice(*features.indptr[row : row + 2])
            parts = [features.indices[span].tobytes(), features.data[span].tobytes()]
        return hash((*parts, b"" if table.labels is None else table.labels[row].tobytes()))

    tested = [] if table.test_rows is None else table.test_rows.tolist()
    training = {*map(key, np.setdiff1d(np.arange(len(table.offered)), tested).tolist())} if tested else set()
    return sum(key(row) in training for row in tested)


def _checked(table: Table, path: Path) -> Table:
    reading, problems = [*table.reading], [*table.problems, *_check_features(table, path)]
    if repeated := _repeated_test_rows(table):
        tested = len(np.asarray(table.test_rows))
        note = f"{'all' if repeated == tested else f'{repeated:,} of'} {tested:,} test rows are training rows too"
        if 2 * repeated >= tested:
            problems.append(f"{note}, so scores will be too high.")
        else:  # real data repeats some short texts and rare patterns
            reading.append(note)
    if table.groups is not None:
        reading.append(f"the rows are in {counted(table.groups.max() + 1, 'group')}")
    if table.test_labels is not None:
        reading.append("only the test rows have clean labels")
    if table.labels is not None and table.candidates is not None and (lost := (table.labels > table.candidates).sum()):
        problems.append(f"{counted(int(lost), 'true label')} not among the candidates, though methods assume all are.")
    return replace(table, reading=tuple(reading), problems=tuple(problems))
