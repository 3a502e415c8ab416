"""An audit as one page, in which a user reviews it. The page carries its data, script and thumbnails."""

import base64
import io
import os
from math import isnan
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

import numpy as np
from scipy.sparse import csr_array

from pmlbench.arrays import Indices
from pmlbench.auditing.estimates import Z
from pmlbench.auditing.lists import MOST_CHARACTERS
from pmlbench.auditing.reviews import UNSURE
from pmlbench.auditing.sample import FEWEST_ROWS, MOST_BLANK
from pmlbench.auditing.summary import Summary
from pmlbench.data import audit_endings as endings
from pmlbench.data.dataset import Dataset
from pmlbench.data.images import ImageFiles, Images
from pmlbench.data.texts import Texts
from pmlbench.digests import digest_json
from pmlbench.report.writers.page import templates
from pmlbench.text import numbered, shortened

_BORDERLINE = 0.2  # the most that a borderline candidate's probability differs from the threshold
_EVEN_ODDS = 0.5  # what stands for the threshold there, if none was given
_MOST_THUMBNAILS = 5000  # the page must stay small enough for a phone
_WORST_LABELS = 3

CAVEAT = (
    "The noise rates and probabilities are the model's, and can be far too high or far too low: candidates alone "
    "cannot tell false tags from true ones that are hard to predict. Only the sample's figures have intervals."
)


class Commands(NamedTuple):
    audit: str  # the next round, which takes the verdicts that the page downloads
    fit: str


class _Detail(NamedTuple):
    """How much is shown of a row."""

    pixels: int
    characters: int
    features: int


_IN_LIST, _IN_SAMPLE = _Detail(160, 1000, 6), _Detail(480, MOST_CHARACTERS, 100)


def page(summary: Summary, stem: Path, commands: Commands) -> str:
    findings = summary.findings
    audit, sizes = findings.audit, np.bincount(findings.audit.groups)
    pairs = np.concatenate([findings.candidate_pairs, findings.missing_pairs])
    rows, labels = pairs.T
    probabilities, verdicts = audit.probabilities[rows, labels], audit.verdicts[rows, labels]
    is_open = np.isnan(verdicts) & ~np.isin(labels, list(audit.unjudged))
    kinds = np.select(
        [audit.candidates[rows, labels] == 0, findings.cleaned[rows, labels] == 0], ["missing", "removed"], "kept"
    )
    border = _EVEN_ODDS if findings.threshold is None else findings.threshold
    borderline = is_open & (kinds != "missing") & (abs(probabilities - border) <= _BORDERLINE)
    doubts = np.where(kinds == "missing", probabilities, 1 - probabilities)
    order = audit.sample.to_check(len(pairs))
    details = dict.fromkeys(order[: 2 * len(findings.sample_rows)].tolist(), _IN_SAMPLE)  # the user may go on
    details |= {row: _IN_LIST for row in rows[np.argsort(-doubts, kind="stable")].tolist() if row not in details}
    content = {
        "storageKey": f"pmlbench:{digest_json([findings.data.digest, findings.data.label_names])[:12]}:",
        "fileName": f"{stem.name}{endings.VERDICTS}",
        "unsure": UNSURE,
        "border": border,
        "labelNames": findings.data.label_names,
        "rowNumbers": findings.row_numbers,
        "rowNames": findings.row_names,
        "rowKeys": findings.row_keys,
        "sample": {
            "order": order.tolist(),
            "rows": len(findings.sample_rows),
            "size": int(audit.candidates[findings.sample_rows].sum()),
            "seed": audit.sample.seed,
            "fewestRows": FEWEST_ROWS,
            "mostBlank": MOST_BLANK,
            "z": Z,
        },
        "pairs": {
            "row": rows.tolist(),
            "label": labels.tolist(),
            "probability": [None if isnan(value) else value for value in probabilities.round(5).tolist()],
            "kind": kinds.tolist(),
            "borderline": borderline.astype(int).tolist(),
            "changed": (summary.changes[rows, labels] != 0).astype(int).tolist(),
            "verdict": np.select([verdicts == 1, verdicts == 0], ["true", "false"], "").tolist(),
        },
        **_previews(findings.data, details, stem.parent),
    }

    def by_label(chosen: Indices) -> list[int]:
        return np.bincount(labels[chosen], minlength=len(findings.data.label_names)).tolist()

    false = [-1 if line["expected_false"] is None else line["expected_false"] for line in findings.label_lines]
    worst_first = sorted(range(len(false)), key=lambda label: -false[label])
    return (
        templates(Path(__file__).parent / "templates")
        .get_template("audit.html")
        .render(
            findings=findings,
            content=content,
            stem=stem.name,
            endings=endings,
            commands=commands,
            summary=summary,
            changes=summary.since_earlier(),
            caveat=CAVEAT,
            margin=_BORDERLINE,
            worst_first=worst_first,
            worst=[label for label in worst_first[:_WORST_LABELS] if false[label] >= 1],
            borderline=by_label(borderline),
            missing=by_label(kinds == "missing"),
            emptied=int((audit.candidates.any(axis=1) > findings.cleaned.any(axis=1)).sum()),
            grouped=int(sizes[sizes > 1].sum()),
            folds=int(audit.folds.max()) + 1,
        )
    )


def _previews(data: Dataset, details: dict[int, _Detail], folder: Path) -> dict[str, dict[int, str]]:
    """Return what is shown of each row. `details` has the most needed first, as only so many thumbnails fit."""
    inputs = data.inputs
    if isinstance(inputs, Texts):
        texts = {row: shortened(inputs.strings[row], detail.characters) for row, detail in details.items()}
    elif isinstance(inputs, Images):
        paths, first = inputs.paths if isinstance(inputs, ImageFiles) else None, [*details][:_MOST_THUMBNAILS]
        return {
            "texts": {},
            "thumbnails": {row: _thumbnail(inputs, row, details[row].pixels) for row in first},
            "links": {row: _link(paths[row], folder) for row in details} if paths else {},
        }
    else:
        names = data.feature_names or numbered("feature", inputs.shape[1])
        texts = {row: _first_features(inputs, row, names, detail.features) for row, detail in details.items()}
    return {"texts": texts, "thumbnails": {}, "links": {}}


def _link(path: Path, folder: Path) -> str:
    return quote(os.fsencode(Path(os.path.relpath(path, folder)).as_posix()))


def _first_features(features: Any, row: int, names: tuple[str, ...], most: int) -> str:
    if isinstance(features, csr_array):
        span = slice(*features.indptr[row : row + 2])
        columns, values = features.indices[span], features.data[span]
    else:
        columns = np.flatnonzero(features[row])
        values = features[row, columns]
    shown = [f"{names[at]}: {value:.4g}" for at, value in zip(columns[:most], values, strict=False)]
    return ", ".join(shown + ["…"] * (len(columns) > most))


def _thumbnail(images: Images, row: int, pixels: int) -> str:
    image, buffer = images.open(row), io.BytesIO()
    image.thumbnail((pixels, pixels))
    image.save(buffer, "JPEG", quality=60, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
