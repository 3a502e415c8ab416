"""PharmacotherapyDB: four databases list the diseases that a drug treats, and three physicians checked each pair."""

import csv
import io
from collections import defaultdict
from collections.abc import Iterable, Iterator

from pmlbench.data.citations import cite
from pmlbench.data.pinned_texts import LABELS_KEPT, PinnedTexts, Row
from pmlbench.data.sources import register_dataset


@register_dataset("drug-indications")
class DrugIndications(PinnedTexts):
    """601 descriptions of drugs, with 28 diseases. Four databases gave the candidates, and physicians the truth."""

    title, folder = "Drug-Indications", "real/drug-indications"
    citation, bibtex = cite(
        "himmelstein2017systematic",
        "Himmelstein, Daniel S. and others",
        "Systematic Integration of Biomedical Knowledge Prioritizes Drugs for Repurposing",
        "eLife",
        2017,
        "article",
    )
    licence = "The labels are CC0. The descriptions are DrugBank's (Wishart and others), for non-commercial use."
    rule = (
        "A disease is a candidate if any database lists it, and true if the physicians found that the drug modifies "
        f"it. {LABELS_KEPT} It has no split, and equal descriptions stay in one fold."
    )
    caveats = ("In Drug-Indications, a false candidate may be a real use of the drug against symptoms.",)

    def rows(self, exports: Iterable[bytes]) -> Iterator[Row]:
        drugs, pairs = (csv.DictReader(io.StringIO(one.decode(), newline=""), delimiter="\t") for one in exports)
        listed: dict[str, dict[str, str]] = defaultdict(dict)
        for pair in pairs:
            listed[pair["drugbank_id"]][pair["disease"]] = pair["category"]
        for drug in drugs:
            if diseases := listed.get(drug["drugbank_id"]):
                yield Row(
                    {"drugbank_id": drug["drugbank_id"], "name": drug["name"], "text": drug["description"]},
                    candidates=set(diseases),
                    truth={disease for disease, category in diseases.items() if category == "DM"},
                )
