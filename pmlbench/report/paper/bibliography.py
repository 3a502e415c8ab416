"""The BibTeX entries of the methods and data sets that a paper uses."""

import re

import pmlbench
from pmlbench.digests import digest_json
from pmlbench.report.board import Row
from pmlbench.report.writers.latex import escape

DEMSAR = r"""@article{demsar2006statistical,
  author = {Dem{\v{s}}ar, Janez},
  title = {Statistical Comparisons of Classifiers over Multiple Data Sets},
  journal = {Journal of Machine Learning Research},
  volume = {7},
  pages = {1--30},
  year = {2006}
}"""
PMLBENCH = f"""@misc{{pmlbench,
  author = {{{{The pmlbench contributors}}}},
  title = {{{{pmlbench}}: a benchmark for partial multi-label learning}},
  howpublished = {{Software, version {pmlbench.__version__}}}
}}"""
_OF_PMLBENCH = re.compile("this project|pmlbench", re.IGNORECASE)
_ENTRY = re.compile(r"^\s*(@\w+\s*\{\s*([\w:.+/-]+)\s*,.*?)(?=^\s*@\w+\s*\{|\Z)", re.MULTILINE | re.DOTALL)


def is_pmlbenchs(row: Row) -> bool:
    """Whether a method is pmlbench's own. Its card then speaks in that project's voice, which is not the author's."""
    return bool(_OF_PMLBENCH.search(row.card.citation)) and is_built_in(row)


def is_built_in(row: Row) -> bool:
    return "external" not in row.tags and not any(record.from_plugin for record in row.records)


class Bibliography:
    def __init__(self) -> None:
        self._entries: dict[str, str] = {}

    def cite(self, bibtex: str, citation: str = "") -> str:
        """Keep a work's entries, and return the LaTeX that cites it. Without BibTeX, its citation stands as a note."""
        entries = dict(self._without_clash(key, entry.strip()) for entry, key in _ENTRY.findall(bibtex))
        if citation.strip() and not entries:
            # BibTeX counts even escaped braces.
            citation = re.sub('"([^"]*)"', r"“\1”", citation).replace("{", "(").replace("}", ")")
            key, note = f"work-{digest_json(citation)[:8]}", escape(citation)
            author = escape(citation.split()[0].strip(","))  # styles sort and label by it
            entries = {key: f"@misc{{{key},\n  key = {{{author}}},\n  note = {{{note}}}\n}}"}
        self._entries = entries | self._entries
        return rf"~\cite{{{','.join(entries)}}}" if entries else ""

    def cite_method(self, row: Row) -> str:
        if is_pmlbenchs(row):
            return self.cite(f"{PMLBENCH}\n{row.card.bibtex}")
        return self.cite(row.card.bibtex, row.card.citation)

    def _without_clash(self, key: str, entry: str) -> tuple[str, str]:
        """Two cards may give one key to different works. BibTeX ignores a key's case."""
        taken, other = next((pair for pair in self._entries.items() if pair[0].lower() == key.lower()), (key, entry))
        if _title(other) == _title(entry):
            return taken, entry
        unique = f"{key}-{digest_json(_title(entry))[:4]}"
        return unique, re.sub(rf"{re.escape(key)}(?=\s*,)", unique, entry, count=1)

    def __len__(self) -> int:
        return len(self._entries)

    def __str__(self) -> str:
        return "".join(f"\n{self._entries[key]}\n" for key in sorted(self._entries))


def _title(entry: str) -> str:
    """Return the letters and digits of an entry's title, or of all of it if it has none."""
    found = re.search(r"\btitle\s*=(.*?)(,\s*\w+\s*=|\Z)", entry, re.IGNORECASE | re.DOTALL)
    return re.sub(r"\W", "", found[1] if found else entry).lower()
