"""The runs of a report: those of the user's stores, and those of joined boards that can stand beside them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from pmlbench.digests import digest_json
from pmlbench.errors import InputError, unknown_name
from pmlbench.report.about import About, read_about
from pmlbench.store.folder import Store, no_finished_run
from pmlbench.store.joined import joined_boards, opened
from pmlbench.store.record import Entry, Record


@dataclass
class Gathered:
    runs: dict[str, Entry] = field(default_factory=dict)
    boards: dict[str, str] = field(default_factory=dict)  # for each run that is not the user's, its board's title
    abouts: list[About] = field(default_factory=list)  # with those titles, and with none for the user's own

    def add(self, about: About, entries: Iterable[Entry], title: str) -> None:
        """A record outranks a failure of the same run, and an earlier store a later one."""
        self.abouts.append(about.model_copy(update={"title": title}))
        for entry in entries:
            if not isinstance(self.runs.get(entry.spec.id), Record):
                self.runs[entry.spec.id] = entry
                self.boards.pop(entry.spec.id, None)
                self.boards |= {entry.spec.id: title} if title else {}

    def entries(self, names: Sequence[str] = ()) -> list[Entry]:
        """Return all runs, or those of the variants or methods with these names."""
        if not names:
            return list(self.runs.values())
        called = [(one, {one.spec.variant.name, one.spec.variant.method}) for one in self.runs.values()]
        known, wanted = {name for _, both in called for name in both}, {name.lower(): name for name in names}
        if unknown := sorted(wanted.keys() - {name.lower() for name in known}):
            raise unknown_name("method", wanted[unknown[0]], known)
        return [entry for entry, both in called if any(name.lower() in wanted for name in both)]

    def boards_behind(self, entries: Iterable[Entry]) -> list[About]:
        """Return what the boards that these runs were taken from say of themselves."""
        titles = {self.boards.get(entry.spec.id) for entry in entries}
        return [*{about.title: about for about in self.abouts if about.title in titles}.values()]

    def own_method(self) -> str | None:
        """Return the user's method, if it is the only one that they set beside a board's."""
        own = [run for name, run in self.runs.items() if isinstance(run, Record) and name not in self.boards]
        new = [run.spec.variant for run in own if run.from_plugin or run.spec.variant.declared_trials]
        unranked = {run.spec.variant.name for run in own if run.card.oracle or run.card.reference}
        names = {variant.name for variant in new if not variant.sweep} - unranked
        return names.pop() if self.boards and len(names) == 1 else None


def read_stores(stores: Sequence[Path]) -> Gathered:
    """Return the finished and failed runs. Those of a board with a title count as published, not as the user's."""
    gathered = Gathered()
    for path in stores:
        store, about = Store(path), read_about(path.expanduser())
        gathered.add(about, store.read().ended, about.title if store.is_board else "")
    if not gathered.runs:
        raise no_finished_run(stores[0])
    return gathered


def read_joined(stores: Sequence[Path], boards: Sequence[Path]) -> Gathered:
    """Add the matching runs of `boards`, or else of those that the stores have joined."""
    gathered, budgets = read_stores(stores), dict[str, int]()
    joined = boards or [board for store in stores for board in joined_boards(store)]
    for entry in gathered.runs.values() if joined else ():
        setting = _setting(entry)
        budgets[setting] = max(budgets.get(setting, 0), entry.spec.budget)
    for path in joined:
        with opened(path) as folder:
            about, entries = read_about(folder), Store(folder).read().ended
        if matching := [entry for entry in entries if entry.spec.trial < budgets.get(_setting(entry), 0)]:
            gathered.add(about, matching, about.title or folder.name)
        elif boards:
            raise InputError(
                f"no run of {path} has the data, noise, seed and protocol of one of yours; "
                f"run your method with `pmlbench run --join {path}`."
            )
    return gathered


def _setting(entry: Entry) -> str:
    return digest_json([entry.spec.problem.identity(), entry.spec.protocol.identity(), entry.spec.seed])
