"""Texts with real candidates and an independent truth, in one table that a download derives from the makers' files."""

from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from pmlbench.arrays import Indices
from pmlbench.data.dataset import Dataset
from pmlbench.data.groups import equal_inputs
from pmlbench.data.lists import marks, records, records_as_csv
from pmlbench.data.pinned import PinnedSource
from pmlbench.data.texts import Texts

TABLE = "table.csv"
FEWEST_TRUE_ROWS = 10
LABELS_KEPT = f"Labels with fewer than {FEWEST_TRUE_ROWS} true rows are dropped."


class Row(NamedTuple):
    columns: dict[str, object]  # with "text" among them
    candidates: set[str]
    truth: set[str]  # which need not lie inside the candidates


class PinnedTexts(PinnedSource):
    """table.csv has the columns `text`, `candidates` and `truth`."""

    domain, files, has_common_names = "text", (TABLE,), True

    def rows(self, exports: Iterable[bytes]) -> Iterator[Row]:
        raise NotImplementedError

    def groups(self, lines: list[dict[str, str]]) -> Indices:
        """Return a number for each line. Those that share one stay in one fold."""
        return equal_inputs(Texts(tuple(line["text"] for line in lines)))

    def derive(self, exports: Iterable[bytes]) -> dict[str, bytes]:
        rows = list(self.rows(exports))
        counts = Counter(name for row in rows for name in row.truth)

        def listed(names: set[str]) -> str:
            return "|".join(sorted(name for name in names if counts[name] >= FEWEST_TRUE_ROWS))

        lines = [row.columns | {"candidates": listed(row.candidates), "truth": listed(row.truth)} for row in rows]
        return {TABLE: records_as_csv(lines)}

    def read(self, folder: Path) -> Dataset:
        lines = records(folder / TABLE, "text", "candidates", "truth")
        names = tuple(sorted({name for line in lines for name in line["truth"].split("|")} - {""}))
        return Dataset(
            name=self.name,
            inputs=Texts(tuple(line["text"] for line in lines)),
            label_names=names,
            labels=marks(lines, "truth", names),
            candidates=marks(lines, "candidates", names),
            groups=self.groups(lines),
        )
