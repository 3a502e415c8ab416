"""Telling apart a suite's data sets that would have one name, such as north/data.csv and south/data.csv."""

import os
from pathlib import Path

from pmlbench.data.formats.split_files import with_test_file
from pmlbench.data.sources import is_named, locate
from pmlbench.runner.suite import Suite


def telling_path(suite: Suite, dataset: str) -> str | None:
    """Return the end of a data set's path that tells it from its namesakes in the suite, if it has any."""
    options = {one: suite.section(one).options() for one in suite.dataset}
    paths = {one: locate(one, options[one]) for one in suite.dataset if not is_named(one, options[one])}
    paths = {one: Path(os.path.normpath(path.absolute())) for one, path in paths.items() if path.exists()}
    if dataset not in paths:
        return None
    path, name = paths[dataset], _name(paths[dataset])
    if len(namesakes := {other for other in paths.values() if _name(other) == name}) > 1:
        return path.relative_to(os.path.commonpath([other.parent for other in namesakes])).as_posix()
    is_like_a_named_set = any(one.lower() == name for one in suite.dataset if one not in paths)
    return f"{path.parent.name}/{path.name}" if is_like_a_named_set else None


def _name(path: Path) -> str:
    return (path.name if path.is_dir() else with_test_file(path, None)[0]).lower()
