"""The text of the section, in the author's voice. It states the set-up and counts, and draws no conclusion."""

from collections.abc import Callable, Iterable, Sequence

from pmlbench.metrics.calibration import BINS
from pmlbench.report import statistics
from pmlbench.report.board import Row, grouped
from pmlbench.report.datasets import caveats_of, datasets_of
from pmlbench.report.paper import protocol
from pmlbench.report.paper.bibliography import DEMSAR, PMLBENCH, Bibliography, is_built_in, is_pmlbenchs
from pmlbench.report.paper.names import listed
from pmlbench.report.paper.rivals import LEADERS
from pmlbench.report.paper.study import Study
from pmlbench.report.paper.tables import tally
from pmlbench.report.standings import blocks, floor_and_ceiling, mean_ranks
from pmlbench.report.text_table import fixed
from pmlbench.report.writers.latex import escape
from pmlbench.text import counted

# From a kind ("tab" or "fig") and the starts of some keys to words such as "Tables 2 and 3".
Pointer = Callable[..., str]

_MEANINGS = {
    "instance_ap": "Average precision is taken over the labels of each instance.",
    "map": "mAP is the mean over labels of the average precision over instances.",
    "ece": f"ECE is the expected calibration error over all pairs of instance and label, in {BINS} equal bins.",
}
_FURTHER = {  # the appendix's floats besides the results, by the start of their keys
    "the win counts against every rival": ("tab", "win-tie-loss"),
    "Friedman's statistics": ("tab", "friedman"),
    "critical-difference diagrams": ("fig", "nemenyi-", "dunn-"),
    "the parameter sweeps": ("tab", "sweep-"),
    "convergence curves": ("fig", "convergence"),
    "all training times": ("tab", "time"),
}


def set_up(study: Study, see: Pointer, bibliography: Bibliography, earlier: Study | None) -> list[str]:
    """Return paragraphs of LaTeX, without what the `earlier` subsection has said. Whatever a user named is escaped."""
    methods, said = _methods(study, bibliography), _protocol(earlier) if earlier else []
    sentences = _protocol(study)
    if said and set(said) <= set(sentences):
        sentences = ["As above.", *(sentence for sentence in sentences if sentence not in said)]
    return _paragraphs(
        {
            "Data sets": _datasets(study, see, bibliography) if see("tab", "datasets") else "As above.",
            "Methods": "As above." if earlier and methods == _methods(earlier, bibliography) else methods,
            "Protocol": escape(_joined(*sentences)),
        }
    )


def _paragraphs(parts: dict[str, str]) -> list[str]:
    return [rf"\paragraph{{{title}.}} {text}" for title, text in parts.items() if text]


def findings(study: Study, see: Pointer, see_appendix: Pointer, bibliography: Bibliography) -> list[str]:
    """Return paragraphs of LaTeX with no reference into the appendix, which may be a document of its own."""
    further = {
        "the ablations": see("tab", "ablations"),
        "the sensitivity to parameters": see("fig", "sensitivity-"),
        "training times": see("tab", "time"),
    }
    appended = listed([*_appended(study, see_appendix)])
    parts = {
        "Results": _results(study, see),
        "Statistical tests": _tests(study, see, bibliography),
        "Further analysis": _joined(
            *(f"For {topic}, see {place}." for topic, place in further.items() if place),
            f"The appendix has {escape(appended)}." * bool(appended),
        ),
    }
    return _paragraphs(parts)


def appendix_text(study: Study, see: Pointer, bibliography: Bibliography) -> str:
    others = _cited(study, [row for row in study.compared.rows if row not in study.shown], bibliography)
    return _joined(
        f"Besides the methods of the main text, we show {others}." * bool(others),
        *(f"For {escape(topic)}, see {place}." for topic, place in _appended(study, see).items()),
    )


def quoted_caveats(title: str, caveats: Sequence[str]) -> str:
    """A board speaks in its publishers' voice, and of all its runs, so its words stand as a quotation."""
    opening = f"The publishers of the leaderboard “{title}” say of it, with their own names for methods and data sets:"
    lines = [rf"\paragraph{{Caveats.}} {escape(opening)}", r"\begin{quote}\small"]
    return "\n".join([*lines, "\n\n".join(map(escape, caveats)), r"\end{quote}"])


def _appended(study: Study, see: Pointer) -> dict[str, str]:
    results = "every method's results on every metric" if study.omitted else "the results on the other metrics"
    places = {results: see("tab", *(f"{metric.key}(-all)?$" for metric in study.metrics))}
    places |= {topic: see(*keys) for topic, keys in _FURTHER.items()}
    return {topic: place for topic, place in places.items() if place}


def _joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))


def _datasets(study: Study, see: Pointer, bibliography: Bibliography) -> str:
    datasets = datasets_of(study.table)
    names = [
        escape(study.names.setting(one.name)) + bibliography.cite(one.source.bibtex, one.source.citation)
        for one in datasets
    ]
    meanings = study.names.noise_meanings(study.table)
    is_injected = any(column.noise not in ("given", "none") for column in study.table.columns)
    sentences = ["False labels are added to the training data alone." * is_injected]
    sentences += [f"In the tables, {'; '.join(meanings)}." * bool(meanings)]
    # A board may know the same data under another name than the author's runs do, such as VOC and its resized copy.
    recorded = [caveat for run in study.table.runs if run.data for caveat in run.data.caveats]
    sentences += dict.fromkeys([*caveats_of([study.table]), *recorded])
    opening = f"We use the pmlbench benchmark{bibliography.cite(PMLBENCH)}, on {listed(names)}"
    return f"{opening} ({see('tab', 'datasets')}). {escape(_joined(*sentences))}"


def _cited(study: Study, rows: Iterable[Row], bibliography: Bibliography) -> str:
    return listed([escape(study.names.in_text(row)) + bibliography.cite_method(row) for row in rows])


def _named(study: Study, rows: Iterable[Row]) -> str:
    return listed([study.names.in_text(row) for row in rows])


def _methods(study: Study, bibliography: Bibliography) -> str:
    rivals = _cited(study, [row for row in study.rivals if row in study.shown], bibliography)
    ours = f"{_cited(study, [study.ours], bibliography)} with " if study.ours else ""
    if study.omitted:
        opening = f"We compare {ours}{counted(len(study.rivals), 'method')}. {escape(_rule(study))} These are {rivals}."
    else:
        opening = f"We compare {ours}{rivals}." * bool(rivals)
    roles = grouped([row for row in study.shown if not row.ranked], _role)
    references = [f"{_cited(study, rows, bibliography)} {role[len(rows) > 1]}" for role, rows in roles.items()]
    return _joined(
        opening,
        f"Without a rank, we also show {', and '.join(references)}." * bool(references),
        escape(_joined(_implementations(study), study.provenance(study.compared.rows))),
        "The appendix quotes the caveats that come with those results." * study.has_caveats,
        f"We leave out {counted(study.unused, 'further method')} of the leaderboard." * bool(study.unused),
    )


def _rule(study: Study) -> str:
    ends = floor_and_ceiling(study.table)
    baseline = f", as well as {study.names.in_text(ends[0])}" if ends and ends[0] in study.rivals else ""
    return (
        f"We rank these among themselves by their {study.names.metric_in_text(study.metrics[0])} on the test data, "
        f"and the main text shows the best {LEADERS} and the best of each family of methods{baseline}."
    )


def _role(row: Row) -> tuple[str, str]:
    """Return why a method takes no rank, in the singular and the plural."""
    if not row.card.reference:
        return "as a method that reads true labels", "as methods that read true labels"
    return ("as a ceiling", "as ceilings") if "oracle" in row.tags else ("as a floor", "as floors")


def _implementations(study: Study) -> str:
    built_in = [row for row in study.rivals if is_built_in(row)]
    if not built_in:
        return ""
    others = [row for row in study.rivals if row not in built_in]
    whom = f"all rivals{f' but {_named(study, others)}' * bool(others)}" if built_in[1:] else _named(study, built_in)
    own = _named(study, filter(is_pmlbenchs, built_in))
    return f"For {whom}, we use the code in pmlbench{f', whose developers also designed {own}' * bool(own)}."


def _protocol(study: Study) -> list[str]:
    names = listed([*map(study.names.metric_in_text, study.metrics)])
    meanings = [text for key, text in _MEANINGS.items() if any(metric.key == key for metric in study.metrics)]
    return [*protocol.sentences(study), f"We report {names} against the true test labels.", *meanings]


def _results(study: Study, see: Pointer) -> str:
    if not study.compared.rows:
        return ""
    shown = study.metrics[: study.main_metrics]
    names = escape(listed([*map(study.names.metric_in_text, shown)]))
    text = f"The results on {names} are in {see('tab', *(f'{metric.key}$' for metric in shown))}."
    total = tally(study, study.rivals, study.metrics)
    if study.ours and (tested := total["win"] + total["tie"] + total["loss"]):
        count = (
            f"Of {counted(tested, 'comparison')} with a rival in one setting and metric, "
            f"{escape(study.names.in_text(study.ours))} wins {total['win']:,}, ties {total['tie']:,} "
            f"and loses {total['loss']:,} ({see('tab', 'win-tie-loss')})."
        )
    else:
        count = f"A paired test needs {statistics.LEAST_SEEDS} seeds, so we report none."
        count *= bool(study.rivals) and not study.is_tested
    return _joined(text, escape(_place(study)), count * bool(study.ours))


def _place(study: Study) -> str:
    """Say where the author's method stands among all ranked methods."""
    if not (study.ours and study.rivals):
        return ""
    metric, name = study.metrics[0], study.names.in_text(study.ours)
    where = f"On {study.names.metric_in_text(metric)}" if study.main_metrics > 1 else "There"
    ranks, opening = mean_ranks(study.compared, metric), f"{where}, {name}"
    if study.ours not in ranks or len(ranks) == 1:
        return f"{opening} has no rank, for lack of comparable results."
    own, (rival, *_) = ranks[study.ours], sorted(ranks.keys() - {study.ours}, key=lambda row: (ranks[row], row.label))
    if len(study.table.columns) == 1:
        return f"{opening} has rank {own:g} of {len(ranks)}. {study.left_out(ranks)}"
    return (
        f"{opening} has a mean rank of {fixed(own, 2)} among {len(ranks)} methods, against "
        f"{fixed(ranks[rival], 2)} for its strongest rival, {study.names.in_text(rival)}. {study.left_out(ranks)}"
    )


def _tests(study: Study, see: Pointer, bibliography: Bibliography) -> str:
    if not (tests := study.rank_tests):
        count = blocks(study.table.columns, study.table.noises_apart).shape[1]
        is_wanted = len(study.rivals) >= statistics.LEAST_METHODS and 1 < count < statistics.LEAST_SETTINGS
        return escape(f"{study.family_sentence} With only {count} settings, we report no Friedman test.") * is_wanted
    rejected = [metric for metric, test in tests.items() if test.f_statistic > test.critical_f]
    names = "every metric" if len(rejected) == len(tests) > 1 else listed([*map(study.names.metric_in_text, rejected)])
    found = f"a difference between the methods on {escape(names)}" if rejected else "no difference between the methods"
    diagram = see("fig", "nemenyi-", "dunn-")
    return _joined(
        f"Friedman's test{bibliography.cite(DEMSAR)} at level {statistics.LEVEL} finds {found}.",
        "It counts every rival, and not only those of the main text." * bool(study.omitted),
        f"{diagram} shows the mean ranks and the critical difference." * bool(diagram),
        escape(study.family_sentence),
        "Settings that share a data set are not independent, so these tests are optimistic."
        * (len(datasets_of(study.table)) < len(study.table.columns)),
    )
