"""One table of runs as a paper sees it: the author's method, its rivals, and its variants."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product

from pmlbench.report import captions, statistics
from pmlbench.report.board import Row, Table
from pmlbench.report.metrics import Metric
from pmlbench.report.paper.backbones import backbone_of
from pmlbench.report.paper.names import Names, listed
from pmlbench.report.paper.rivals import main_rivals, strongest_first

POINTS_AN_INCH = 72.27
PAGE_WIDTHS = {1: 345, 2: 469}  # in points: the article class's, which is the narrowest in common use


@dataclass(frozen=True, kw_only=True, eq=False)
class Study:
    table: Table
    ours: Row | None
    metrics: list[Metric]  # the first one orders the methods, and serves ablations and sweeps
    names: Names
    percent: bool
    width: int  # of the page's text, in points
    main_metrics: int = 1  # how many of the metrics have their table in the main text
    all_rivals: bool = False  # in the main text
    boards: Mapping[str, str] = field(default_factory=dict)  # for each run that the author took, its board's title
    has_caveats: bool = False  # whether those boards state any
    unused: int = 0  # how many of those boards' methods the author left out with --method

    @cached_property
    def ablations(self) -> list[Row]:
        """The author's method with other settings. As rivals, they would only flatter it."""
        method = self.ours and self.ours.variant.method
        others = [row for row in self.table.rows if row is not self.ours]
        return [row for row in others if method in (row.variant.method, row.card.variant_of)]

    @cached_property
    def rivals(self) -> list[Row]:
        """From the strongest to the weakest."""
        rows = [row for row in self.table.rows if row.ranked and row is not self.ours and row not in self.ablations]
        return strongest_first(self.table, rows, self.metrics[0])

    @cached_property
    def compared(self) -> Table:
        """The table without the ablations: the author's method, the rivals, then those with no rank, floors first."""
        unranked = [row for row in self.table.rows if not row.ranked and row not in self.ablations]
        unranked.sort(key=lambda row: "oracle" in row.tags)
        return replace(self.table, rows=[*filter(None, [self.ours]), *self.rivals, *unranked], swept=[])

    @cached_property
    def omitted(self) -> list[Row]:
        """The rivals that stand only in the appendix."""
        shown = self.rivals if self.all_rivals else main_rivals(self.table, self.rivals)
        return [row for row in self.rivals if row not in shown]

    @cached_property
    def shown(self) -> list[Row]:
        """The methods of the main text. Where rivals are omitted, so is an oracle that is no ceiling."""
        rows = [row for row in self.compared.rows if row not in self.omitted]
        return [row for row in rows if row.ranked or row.card.reference or not self.omitted]

    @cached_property
    def rank_tests(self) -> dict[Metric, statistics.Friedman]:
        """Friedman's test has every rival, since those of the main text were picked by their results."""
        tests = {metric: statistics.friedman(self.compared, metric) for metric in self.metrics}
        return {metric: test for metric, test in tests.items() if not isinstance(test, str)}

    @cached_property
    def outcomes(self) -> dict[tuple[Row, Metric], Counter[str]]:
        """The author's wins, ties and losses against each rival."""
        pairs = product(self.rivals, self.metrics)
        return {pair: statistics.verdicts(self.table, self.ours, *pair) if self.ours else Counter() for pair in pairs}

    @property
    def has_images(self) -> bool:
        return self.table.protocol.track != "tabular"

    @property
    def is_tested(self) -> bool:
        """Whether some setting has the seeds to test the author's method against another."""
        has_seeds = any(len(column.seeds) >= statistics.LEAST_SEEDS for column in self.table.columns)
        return bool(self.ours and (self.rivals or self.ablations) and has_seeds)

    @property
    def family_sentence(self) -> str:
        """What ranks and tests count once."""
        backbones = " Ranks are averaged over the backbones." if any(map(backbone_of, self.table.columns)) else ""
        return self.names.in_words(captions.family_sentence(self.table)) + backbones

    def left_out(self, ranked: Collection[Row]) -> str:
        """Return the sentence that names the methods which a ranking lacks, if there are any."""
        names = [self.names.method(row) for row in self.compared.rows if row.ranked and row not in ranked]
        return f"Not ranked, for lack of a comparable result in some setting: {', '.join(names)}." if names else ""

    def boards_of(self, rows: Iterable[Row]) -> list[str]:
        """Return the titles of the boards that some of these rows' runs were taken from."""
        return sorted({self.boards.get(record.spec.id, "") for row in rows for record in row.records} - {""})

    def provenance(self, rows: Collection[Row]) -> str:
        """Return the sentence that says which of these rows the author ran, if any came from a board."""
        if not (titles := [f"“{title}”" for title in self.boards_of(rows)]):
            return ""
        source = f"taken from the pmlbench leaderboard{'s' * (len(titles) > 1)} {listed(titles)}"
        own = [row for row in rows if any(record.spec.id not in self.boards for record in row.records)]
        names = [self.names.in_text(row) + " in part" * bool(self.boards_of([row])) for row in own]
        return f"We ran {listed(names)}; all other results are {source}." if own else f"The results are {source}."
