"""`run --join`: a board's records, and not today's defaults, decide the data, noise, seeds, trials and protocol."""

import logging
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from pmlbench.data.table import TableOptions
from pmlbench.deep.method import DeepMethod
from pmlbench.errors import InputError, unknown_name
from pmlbench.hyperparameters import show
from pmlbench.method import settable_keys
from pmlbench.problem.loader import Loader
from pmlbench.problem.ref import DataRef
from pmlbench.protocol.identity import CORE_VERSION, Spec
from pmlbench.protocol.noise import parse_noise
from pmlbench.protocol.pretrained_encoders import name_and_revision
from pmlbench.protocol.text_features import TFIDF
from pmlbench.registry import list_methods, methods
from pmlbench.report.board import grouped
from pmlbench.runner import plan
from pmlbench.runner.job import Job
from pmlbench.runner.recorded import checked_inputs, copies_of, found_here
from pmlbench.runner.source_code import is_built_in
from pmlbench.runner.suite import Suite
from pmlbench.runner.variants import DEEP, budget, configurations
from pmlbench.store import joined
from pmlbench.store.folder import BOARD_RECORDS, Store
from pmlbench.store.record import Entry, Origin, Record

logger = logging.getLogger(__name__)

_OF_THE_PROTOCOL = ("track", "image_size", "grid", "scaling", "selection", "selection_metric", "refit", "verdicts")
_READING = tuple(TableOptions.__dataclass_fields__)


@dataclass(frozen=True, eq=False)
class Column:
    """A board's runs on one problem under one protocol."""

    entries: list[Entry]
    origin: Origin
    name: str  # of its data set, or the path that --dataset gives for it

    @property
    def spec(self) -> Spec:
        return self.entries[0].spec

    @property
    def trials(self) -> int:
        """The largest budget, whose first trials serve every smaller one. An external method only declares its own."""
        searched = [entry for entry in self.entries if entry.spec.variant.declared_trials is None]
        return max(entry.spec.budget for entry in searched or self.entries)

    def flags(self) -> dict[str, Any]:
        """Return the value that each flag has here."""
        problem, protocol, data = self.spec.problem, self.spec.protocol, self.origin.data
        return protocol.model_dump(include=set(_OF_THE_PROTOCOL)) | {
            "noise": problem.noise,
            "folds": problem.folds,
            "pool": self.origin.pool,
            "trials": self.trials,
            "backbone": protocol.backbone and _architecture(protocol.backbone),
            "normalization": data.normalization,
            "text_features": _encoder(protocol.text_features or TFIDF),
            "difficult": data.options.difficult,
        }


class Board:
    """The part of a board that a suite's flags choose. A flag that chooses nothing contradicts the board."""

    def __init__(self, suite: Suite, path: Path) -> None:
        if suite.recorded is not None or suite.calibrate:
            raise InputError("--join takes its runs from the board; leave out --recorded and `calibrate`.")
        self._suite, self._path = _with_methods(suite), path
        with joined.opened(path) as folder:
            self._name, self._about = folder.name, joined.read_about_file(folder)
            self._is_own_store = folder == suite.store.expanduser().resolve()
            entries = Store(folder).read().ended
        if not (columns := _columns(entries)):
            example = next((f", such as {one.parent}" for one in sorted(path.glob(f"*/{BOARD_RECORDS}"))), "")
            raise InputError(f"{path} holds no finished run; give a board's folder{example}.")
        self.columns = self._with_seeds(self._with_flags(self._with_datasets(columns)))

    def plan(self, loader: Loader) -> list[Job]:
        return plan.arrange(self._suite, [job for part in self.parts() for job in self.jobs_of(part, loader)])

    def parts(self) -> list[list[Column]]:
        """Group the columns that differ only in their noise or their verdicts."""

        def key(column: Column) -> str:
            problem, protocol = column.spec.problem, column.spec.protocol
            return repr([problem.model_dump(exclude={"noise"}), protocol.model_dump(exclude={"verdicts"})])

        return list(grouped(self.columns, key).values())

    def jobs_of(self, part: Sequence[Column], loader: Loader) -> Iterator[Job]:
        first = part[0]
        if first.spec.protocol.core_version != CORE_VERSION:
            raise InputError(f"{self._path} has a protocol that this pmlbench lacks; use the one that made the board.")
        suite = self._suite.for_dataset(first.name)
        changes = {"dataset": [first.name], "track": first.spec.protocol.track, "pool": first.origin.pool}
        suite = suite.model_copy(update=changes | {"set": _common_recipe(part) | suite.set})
        plan.check(suite)
        if (size := budget(suite, configurations(suite, first.name))) > first.trials:
            raise InputError(f"--tune has {size} points, but {self._path} has {first.trials} trials; give fewer.")
        for column in part:
            parse_noise(column.spec.problem.noise)
        try:
            ref = _located(suite, first, loader)
        except InputError as error:
            if self._suite.dataset or len({column.name for column in self.columns}) == 1:
                raise
            raise InputError(f"{error} To join a part of the board, name it with --dataset.") from error
        settings = [
            plan.Setting(one.spec.problem, one.spec.protocol, {entry.spec.seed for entry in one.entries}, one.trials)
            for one in part
        ]
        return plan.jobs_on(suite, ref, settings, loader)

    def remember(self, store: Store) -> None:
        if not self._is_own_store:
            joined.remember(store, self._name, [run for column in self.columns for run in column.entries], self._about)

    def _with_datasets(self, columns: list[Column]) -> list[Column]:
        chosen = []
        for name in self._suite.dataset:
            if not (named := [column for column in columns if _goes_by(column, name)]):
                known = sorted({column.spec.problem.dataset for column in columns})
                cure = f"give one of {', '.join(known)}"
                raise InputError(f"{self._path}: {unknown_name('data set', name, known, otherwise=cure)}")
            is_path = Path(name).expanduser().exists() and not named[0].origin.data.source()
            chosen += [replace(column, name=name) if is_path else column for column in named]
        return chosen or columns

    def _with_flags(self, columns: list[Column]) -> list[Column]:
        for key in columns[0].flags():
            asked = {column: _asked(self._suite.for_dataset(column.name), key) for column in columns}
            there = {column: column.flags()[key] for column in columns}
            # None stands for a flag that does not concern a column, such as --folds beside an official split.
            columns = [column for column in columns if not asked[column] or there[column] in (*asked[column], None)]
            wanted = {value for values in asked.values() for value in values}
            if lacking := wanted - {there[column] for column in columns}:
                self._refuse(key, min(map(show, lacking)), " or ".join(sorted({*map(show, there.values())})))
            if self._suite.dataset and (lost := {one.name for one in there} - {one.name for one in columns}):
                others = " or ".join(sorted({show(value) for one, value in there.items() if one.name == min(lost)}))
                self._refuse(key, ",".join(sorted(map(show, wanted))), f"{others} on {min(lost)}")
        return columns

    def _with_seeds(self, columns: list[Column]) -> list[Column]:
        limits = {column: _asked(self._suite.for_dataset(column.name), "seeds") for column in columns}
        most = 1 + max(entry.spec.seed for column in columns for entry in column.entries)
        if (asked := max(max(limit, default=0) for limit in limits.values())) > most:
            self._refuse("seeds", asked, most)
        kept = {one: [run for run in one.entries if run.spec.seed < min(limits[one], default=most)] for one in columns}
        if not any(kept.values()):
            self._refuse("seeds", asked, "only later ones")
        return [replace(column, entries=entries) for column, entries in kept.items() if entries]

    def _refuse(self, key: str, asked: object, there: object) -> None:
        flag = f"--{key.replace('_', '-')}"
        raise InputError(f"{flag} is {asked}, but {self._path} has {there}; leave out {flag} to take the board's.")


def _with_methods(suite: Suite) -> Suite:
    """The board has the built-in methods, so only the plugins' run by default."""
    if suite.method or suite.variants or suite.sweep or suite.tune:
        return suite
    if not (own := [name for name in list_methods() if not is_built_in(methods.get(name))]):
        raise InputError("--join needs a method to add to the board; give --plugin FILE or --method NAME.")
    return suite.model_copy(update={"method": own})


def _columns(entries: Sequence[Entry]) -> list[Column]:
    columns = []
    for group in grouped(
        entries, lambda one: repr([one.spec.problem.identity(), one.spec.protocol.identity()])
    ).values():
        if records := [entry for entry in group if isinstance(entry, Record)]:
            spec = records[0].spec
            bare = Origin(data=DataRef(dataset=spec.problem.dataset, backbone=spec.protocol.backbone))
            origin = next((record.origin for record in records if record.origin), bare)  # external runs have none
            columns.append(Column(group, origin, origin.data.dataset))
    return sorted(columns, key=lambda one: (one.name, one.spec.problem.noise, one.spec.protocol.verdicts))


def _goes_by(column: Column, name: str) -> bool:
    path, known = (
        Path(name.lower()),
        {column.spec.problem.dataset.lower(), column.name.lower(), *copies_of(column.origin.data)},
    )
    return bool(known & {name.lower(), path.name, path.stem, "/".join(path.parts[-2:])})


def _asked(suite: Suite, key: str) -> list[Any]:
    """Return the values that were given for a flag, in the form of `Column.flags`."""
    if key not in suite.model_fields_set or (value := getattr(suite, key)) is None:
        return []
    plain = {"noise": lambda one: str(parse_noise(one)), "backbone": _architecture, "text_features": _encoder}
    return [plain[key](one) if key in plain else one for one in (value if isinstance(value, list) else [value])]


def _architecture(backbone: str) -> str:
    """Weights may be in a file of any name, since their digest is checked."""
    name = backbone.partition("=")[0]
    return (Path(name).stem if "=" not in backbone and Path(name).is_file() else name).lower()


def _encoder(text_features: str) -> str:
    return Path(name_and_revision(text_features)[0]).name.lower()


def _located(suite: Suite, column: Column, loader: Loader) -> DataRef:
    """Return where the board's inputs are here. Flags may say so, as long as they lead to the same content."""
    spec, given = column.spec, suite.model_fields_set
    encoder = suite.text_features if spec.protocol.text_features and Path(suite.text_features).is_dir() else None
    ref = found_here(column.origin.data, spec, suite.data_root, encoder)
    table = replace(ref.options.table, **{key: getattr(suite, key) for key in _READING if key in given})
    options = replace(ref.options, table=table, skip_broken=ref.options.skip_broken or suite.skip_broken)
    backbone = ref.backbone and (suite.backbone or ref.backbone)
    ref = ref.model_copy(update={"dataset": column.name, "options": options, "backbone": backbone})
    ref = checked_inputs(ref, spec, loader)
    if (spec.problem.groups or "group" in given) and loader.dataset(ref).groups_digest != spec.problem.groups:
        raise InputError(f"{column.name} has other groups of rows here than on the board; leave out --group.")
    return ref


def _common_recipe(part: Sequence[Column]) -> dict[str, str]:
    """Return what the board fixed alike for most of its deep methods, such as a short schedule."""
    runs = {
        entry.spec.variant.method: entry.origin.settings
        for column in part
        for entry in column.entries
        if isinstance(entry, Record) and entry.origin and "head" in entry.spec.parameters
    }
    counts = Counter(item for settings in runs.values() for item in settings.items())
    keys = settable_keys(DeepMethod)
    recipe = {key: value for (key, value), count in counts.items() if key in keys and count > max(len(runs) / 2, 1)}
    if recipe:
        listed = ", ".join(f"{key}={value}" for key, value in recipe.items())
        logger.info("On %s (%s), deep methods take the board's %s.", part[0].name, part[0].spec.protocol.track, listed)
    return {f"{DEEP}.{key}": value for key, value in recipe.items()}
