"""Yeast proteins, whose candidates and truth are annotations of the Gene Ontology."""

from pmlbench.data.citations import cite
from pmlbench.data.pinned import PinnedSource
from pmlbench.data.sources import register_dataset


class _YeastGO(PinnedSource):
    folder = "tabular"
    domain, family = "biology", "Yeast GO"
    licence = "None is stated for the data. Cite its makers."
    rule = "`partial_labels` are the candidates and `target` is the truth. It has no split, and every row is kept."
    citation, bibtex = cite(
        "yu2018feature",
        "Yu, Guoxian and Chen, Xia and Domeniconi, Carlotta and Wang, Jun and Li, Zhao and Zhang, Zili and Wu, Xindong",
        "Feature-Induced Partial Multi-label Learning",
        "ICDM",
        2018,
    )


@register_dataset("yeast-cc")
class YeastCC(_YeastGO):
    """6,139 proteins, with real candidates among 50 cellular components."""

    title = "YeastCC"
    files = ("YeastCC.mat",)
    caveats = ("YeastCC has little noise: 260 of its 8,533 candidates are false. 3,705 rows have no true label.",)


@register_dataset("yeast-bp")
class YeastBP(_YeastGO):
    """6,139 proteins, with real candidates among 217 biological processes."""

    title = "YeastBP"
    files = ("YeastBP.mat",)
    caveats = ("YeastBP has little noise: 2,385 of its 36,375 candidates are false. 1,882 rows have no true label.",)
