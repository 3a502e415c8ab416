"""From records to tables of comparable runs: a variant a row, a problem a column, a selected trial a seed."""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

from pmlbench.digests import digest_json
from pmlbench.errors import InputError
from pmlbench.hyperparameters import show
from pmlbench.protocol.identity import Problem, Protocol, Variant
from pmlbench.report.families import declared_family, family_of
from pmlbench.report.results import selected
from pmlbench.store.record import Entry, Failure, MethodCard, Record
from pmlbench.store.verify import noise_conflicts

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

_GRID = "the grid "  # how `Variant.searched` begins the values of --tune


@dataclass(frozen=True)
class Column:
    dataset: str
    family: str  # the one that its data set declares, or else the set's name
    noise: str
    seeds: tuple[int, ...]  # every seed that some variant has tried here
    folds: int | None
    pooled: bool = False  # the folds were asked for with --pool, so they ignore any official split

    def __str__(self) -> str:
        return f"{self.dataset} {self.noise}"


@dataclass(frozen=True)
class Cell:
    runs: dict[int, Record] = field(default_factory=dict)  # by seed, where every trial has ended
    trials: tuple[Record, ...] = ()
    failures: tuple[Failure, ...] = ()

    @property
    def timed_runs(self) -> dict[int, Record]:
        """Each seed's first trial. Later ones may share its factorisations, and so seem cheaper than they are."""
        first = {trial.spec.seed: trial for trial in reversed(self.trials)}
        return {seed: first[seed] for seed in self.runs}

    @property
    def declined(self) -> str | None:
        """The method's reason for refusing this problem, if it did."""
        if self.runs or not all(failure.declined for failure in self.failures):
            return None
        return next((failure.cause for failure in self.failures), None)


@dataclass(frozen=True, eq=False)
class Row:
    label: str
    variant: Variant
    cells: dict[Column, Cell]
    ours: bool = False  # a method of the board's own publishers
    summaries: dict[Any, Any] = field(default_factory=dict, init=False, repr=False)  # what `summarise` has found

    @cached_property
    def records(self) -> list[Record]:
        return [record for cell in self.cells.values() for record in cell.trials]

    @cached_property
    def card(self) -> MethodCard:
        """The card of the newest format, which has the most fields."""
        return max(self.records, key=lambda record: record.format).card if self.records else MethodCard()

    @cached_property
    def environments(self) -> list[dict[str, Any]]:
        """Each one that a run had, once."""
        return list(
            {str(record.environment): record.environment for record in self.records if record.environment}.values()
        )

    @cached_property
    def developed_on(self) -> set[str]:
        return {name for record in self.records for name in record.card.developed_on}

    @cached_property
    def families_met(self) -> set[str]:
        """A method that was developed on one data set of a family has met that family."""
        in_table = {column.family for column in self.cells if column.dataset in self.developed_on}
        return in_table | {*map(family_of, self.developed_on)}

    @cached_property
    def tags(self) -> list[str]:
        tags = {
            "ours": self.ours,
            "oracle": any(record.card.oracle for record in self.records),
            "reference": self.card.reference,
            "external": self.variant.declared_trials is not None,
            "reconstruction": self.card.reconstruction,
        }
        return [tag for tag, applies in tags.items() if applies]

    @cached_property
    def ranked(self) -> bool:
        return not {"oracle", "reference"} & set(self.tags)

    @property
    def title(self) -> str:
        return f"{self.label} ({', '.join(self.tags)})" if self.tags else self.label


@dataclass(frozen=True, eq=False)
class Table:
    protocol: Protocol
    trials: int  # the tuning budget
    columns: list[Column]
    rows: list[Row]
    swept: list[Row]  # they stand outside the ranking
    plain_t_test: bool = False  # folds are tested as if they were independent, as the field's papers do
    noises_apart: bool = False  # so are the noise settings of a data set

    @cached_property
    def runs(self) -> list[Record]:
        """The selected trial of every row, column and seed."""
        rows = (*self.rows, *self.swept)
        return [run for row in rows for column in self.columns for run in row.cells[column].runs.values()]

    def only(self, columns: Sequence[Column]) -> "Table":
        """Return the table with some of its columns. Its rows are the same objects."""
        return replace(self, columns=list(columns))


def tabulate_runs(entries: Sequence[Entry], *, plain_t_test: bool = False, ours: Collection[str] = ()) -> list[Table]:
    """Return a table for each protocol and tuning budget. The methods that `ours` names are marked.

    The first trials of a larger budget are exactly a smaller budget, so such runs serve in its table too.
    """
    if conflicts := noise_conflicts([entry for entry in entries if isinstance(entry, Record)]):
        raise InputError(conflicts[0])
    entries = sorted(entries, key=lambda entry: (entry.spec.seed, entry.spec.trial, entry.spec.id))
    tables = []
    every_cell = grouped(entries, lambda entry: entry.spec.cell).values()
    for cells in grouped(every_cell, lambda cell: digest_json(cell[0].spec.protocol.identity())).values():
        budgets = [_budget(cell) for cell in cells]
        for trials in sorted({*budgets, *map(_least_budget, cells)}):
            fitting = [
                [entry for entry in cell if entry.spec.trial < trials]
                for cell, budget in zip(cells, budgets, strict=True)
                if budget == trials or (budget > trials and cell[0].spec.variant.declared_trials is None)
            ]
            tables.append(replace(_table([cell for cell in fitting if cell], trials, ours), plain_t_test=plain_t_test))
    return sorted(tables, key=_place)


def _place(table: Table) -> tuple[str, int, int]:
    return table.protocol.model_dump_json(exclude={"verdicts"}), table.protocol.verdicts, -table.trials


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)


def _budget(cell: list[Entry]) -> int:
    return max(entry.spec.budget for entry in cell)


def _least_budget(cell: list[Entry]) -> int:
    """A larger budget that only some seeds have begun must not hide the one that all have."""
    return min(map(_budget, grouped(cell, lambda entry: entry.spec.seed).values()))


def _table(cells: list[list[Entry]], trials: int, ours: Collection[str]) -> Table:
    columns, rows = _columns(cells), []
    for same_name in grouped(cells, lambda cell: cell[0].spec.variant.name).values():
        for label, members in _by_label(same_name, trials).items():
            filled = {columns[_problem_key(cell)]: _cell(cell, trials) for cell in members}
            row_cells = {column: filled.get(column, Cell()) for column in columns.values()}
            variant = members[0][0].spec.variant
            rows.append(Row(label, variant, row_cells, variant.method in ours))
    rows.sort(key=lambda row: row.label)
    return Table(
        protocol=cells[0][0].spec.protocol,
        trials=trials,
        columns=list(columns.values()),
        rows=[row for row in rows if not row.variant.sweep],
        swept=[row for row in rows if row.variant.sweep],
    )


def _cell(entries: list[Entry], trials: int) -> Cell:
    needed = 1 if entries[0].spec.variant.declared_trials else trials
    runs = {}
    for seed, ended in grouped(entries, lambda entry: entry.spec.seed).items():
        finished = [entry for entry in ended if isinstance(entry, Record)]
        if finished and len(ended) == needed:
            runs[seed] = selected(finished)
    return Cell(
        runs=runs,
        trials=tuple(entry for entry in entries if isinstance(entry, Record)),
        failures=tuple(entry for entry in entries if isinstance(entry, Failure)),
    )


def _problem_key(cell: list[Entry]) -> str:
    return digest_json(cell[0].spec.problem.identity())


def _data_key(problem: Problem) -> str:
    return digest_json(problem.identity() | {"noise": None})


def _columns(cells: list[list[Entry]]) -> dict[str, Column]:
    by_data = grouped(cells, lambda cell: _data_key(cell[0].spec.problem))
    names = {key: min(entry.spec.problem.dataset for cell in group for entry in cell) for key, group in by_data.items()}
    uses, columns = Counter(names.values()), {}
    for key, group in grouped(cells, _problem_key).items():
        entries, problem = [entry for cell in group for entry in cell], group[0][0].spec.problem
        name, records = names[_data_key(problem)], [entry for entry in entries if isinstance(entry, Record)]
        family = declared_family(records) or name
        if uses[name] > 1:  # one name hides different data, or different splits
            marks = [problem.digest[:6], *[f"{problem.folds} folds"] * bool(problem.folds)]
            marks += [f"{part} {str(x)[:6]}" for part, x in problem.identity().items() if part not in Problem.always]
            name = f"{name} ({', '.join(marks)})"
        seeds = tuple(sorted({entry.spec.seed for entry in entries}))
        pooled = any(record.origin.pool for record in records if record.origin)
        columns[key] = Column(name, family, problem.noise, seeds, problem.folds, pooled)
    return dict(sorted(columns.items(), key=lambda item: (item[1].dataset, split_noise(item[1].noise))))


def split_noise(noise: str) -> tuple[str, float]:
    name, _, amount = noise.partition(":")
    return name, float(amount or 0)


def grid_of(variant: Variant) -> dict[str, list[str]]:
    """Return the values that --tune gave for each key."""
    return {
        key: text.removeprefix(_GRID).split(", ") for key, text in variant.searched.items() if text.startswith(_GRID)
    }


def _by_label(cells: list[list[Entry]], trials: int) -> dict[str, list[list[Entry]]]:
    """Group the cells of one name. A label adds the settings that tell apart the variants that meet in a column."""
    by_variant = grouped(cells, _variant_key)
    words = {key: _words([entry for cell in group for entry in cell], trials) for key, group in by_variant.items()}
    keys: set[str] = set()
    for rivals in grouped(cells, _problem_key).values():
        described = [words[_variant_key(cell)] for cell in rivals]
        differing = {key for one in described for key in one if any(one[key] != other.get(key) for other in described)}
        plain = sorted(key for key in differing if not key.startswith(" "))
        enough = len({tuple(map(one.get, plain)) for one in described}) == len(rivals)
        keys |= set(plain) if enough else differing

    def label(cell: list[Entry]) -> str:
        name, own = cell[0].spec.variant.name, words[_variant_key(cell)]
        return f"{name} ({', '.join(own.get(key, f'{key.strip()}=none') for key in sorted(keys))})" if keys else name

    return grouped(cells, label)


def _variant_key(cell: list[Entry]) -> str:
    return digest_json(cell[0].spec.variant.identity())


def _words(entries: list[Entry], trials: int) -> dict[str, str]:
    """Describe each setting of one variant, and its other fields under keys that begin with a space.

    A setting that the search changes is described by what is searched, since a seed may select any of those values.
    """
    variant = entries[0].spec.variant
    words = {key: f"{key}={show(value)}" for key, value in variant.settings.items()}
    words |= {f" {key}": f"{key}={show(value or None)}" for key, value in variant if key not in ("name", "settings")}
    tried = [variant.settings, *(entry.spec.parameters for entry in entries if entry.spec.trial)]
    early = {key for trial in variant.early_trials for key in trial}
    values = {key: sorted({show(parameters.get(key)) for parameters in tried}) for key in early}
    searches = {key: ", ".join(texts) for key, texts in values.items() if len(texts) > 1}
    searches |= variant.searched if trials > 1 else {}
    searches |= {key: ", ".join(texts) for key, texts in grid_of(variant).items()}
    for key, text in searches.items():
        words[key] = f"{key} in {{{text}}}"
        words[f" first {key}"] = f"first {key}={show(variant.settings.get(key))}"
    return words
