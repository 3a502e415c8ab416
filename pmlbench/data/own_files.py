"""Loading a data set from the path of a file or a folder."""

from dataclasses import asdict
from pathlib import Path

from pmlbench.data.dataset import Dataset
from pmlbench.data.sources import DataOptions


def load_path(path: Path, options: DataOptions) -> Dataset:
    from pmlbench.data.formats import read_table

    table = read_table(path, **asdict(options.table))
    return Dataset(
        name=table.name,
        inputs=table.features,
        label_names=table.label_names,
        labels=table.labels,
        candidates=table.candidates,
        test_rows=table.test_rows,
        feature_names=table.feature_names,
        columns=table.columns,
        reading=table.reading,
        problems=table.problems,
    )
