"""The text of the section: the set-up, and where each result is. It states counts, and draws no conclusion."""

from collections import Counter
from collections.abc import Callable, Sequence

from pmlbench.report import captions, statistics
from pmlbench.report.datasets import datasets_of
from pmlbench.report.paper.bibliography import DEMSAR, Bibliography
from pmlbench.report.paper.study import Study
from pmlbench.report.paper.tables import rank_tests, tallies
from pmlbench.report.writers.latex import escape

# From a kind ("tab" or "fig") and the starts of some keys to words such as "Tables 2 and 3".
Pointer = Callable[..., str]


def listed(items: Sequence[str]) -> str:
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def paragraphs(study: Study, see: Pointer, bibliography: Bibliography) -> list[str]:
    """Return LaTeX. Whatever a user named is escaped."""
    further = {
        "the ablations": see("tab", "ablations"),
        "the sweeps": see("tab", "sweep-"),
        "sensitivity": see("fig", "sensitivity-"),
        "convergence": see("fig", "convergence"),
        "running time": see("tab", "time"),
    }
    parts = {
        "Data sets": _datasets(study, see, bibliography),
        "Methods": _methods(study, bibliography),
        "Protocol": escape(captions.protocol_sentence(study.table)),
        "Results": _results(study, see),
        "Statistical tests": _tests(study, see, bibliography),
        "Further analysis": " ".join(f"For {topic}, see {place}." for topic, place in further.items() if place),
    }
    return [rf"\paragraph{{{title}.}} {text}" for title, text in parts.items() if text]


def _datasets(study: Study, see: Pointer, bibliography: Bibliography) -> str:
    datasets = datasets_of(study.table)
    names = [
        escape(study.names.setting(one.name)) + bibliography.cite(one.source.bibtex, one.source.citation)
        for one in datasets
    ]
    meanings = study.names.noise_meanings
    sentences = [f"In the noise settings, {'; '.join(meanings)}."] if meanings else []
    sentences += dict.fromkeys(caveat for dataset in datasets for caveat in dataset.source.caveats)
    return f"We use {listed(names)} ({see('tab', 'datasets')}). {escape(' '.join(sentences))}"


def _methods(study: Study, bibliography: Bibliography) -> str:
    names = {
        row: escape(study.names.method(row)) + bibliography.cite(row.card.bibtex, row.card.citation)
        for row in study.compared.rows
    }
    rivals, unranked = listed([*map(names.__getitem__, study.rivals)]), [names[row] for row in names if not row.ranked]
    compared = f"{names[study.ours]} with {rivals}" if study.ours else rivals
    sentences = [f"We compare {compared}."] if rivals else []
    return " ".join(sentences + [f"For reference, we show {listed(unranked)} without a rank."] * bool(unranked))


def _results(study: Study, see: Pointer) -> str:
    if not study.compared.rows:
        return ""
    text = f"The results are in {see('tab', *(f'{metric.key}$' for metric in study.metrics))}."
    total = sum((counts for metric in study.metrics for counts in tallies(study, metric)), Counter())
    if study.ours and (tested := total["win"] + total["tie"] + total["loss"]):
        text += (
            f" Of {tested:,} comparisons with a rival in one setting and metric, "
            f"{escape(study.names.method(study.ours))} wins {total['win']:,}, ties {total['tie']:,} "
            f"and loses {total['loss']:,} ({see('tab', 'win-tie-loss')})."
        )
    return text


def _tests(study: Study, see: Pointer, bibliography: Bibliography) -> str:
    if not (tests := rank_tests(study)):
        return escape(str(statistics.friedman(study.compared, study.metrics[0])))
    rejected = sum(test.f_statistic > test.critical_f for test in tests.values())
    return (
        f"Friedman's test{bibliography.cite(DEMSAR)} finds that the methods differ on {rejected} of the {len(tests)} "
        f"metrics tested ({see('tab', 'friedman')}). "
        f"The critical differences are in {see('fig', 'nemenyi-', 'dunn-')}. "
        "Settings that share a data set are not independent, so these tests are optimistic."
    )
