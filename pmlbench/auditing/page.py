"""An audit as one page, in which a user reviews it. The page carries its data, script and thumbnails."""

import base64
import io
import os
from pathlib import Path
from typing import Any
from urllib.parse import quote

import numpy as np
from scipy.sparse import csr_array

from pmlbench.arrays import Indices
from pmlbench.auditing.lists import CAVEAT, Findings
from pmlbench.data import audit_endings as endings
from pmlbench.data.images import ImageFiles, Images
from pmlbench.data.texts import Texts
from pmlbench.digests import digest_json
from pmlbench.report.writers.page import templates
from pmlbench.text import numbered

_BORDERLINE = 0.2  # the most that a borderline candidate's probability differs from the threshold
_EVEN_ODDS = 0.5  # what stands for the threshold there, if none was given
_THUMBNAIL, _MOST_THUMBNAILS = 160, 5000  # pixels a side, and rows; the page must stay small enough for a phone
_MOST_CHARACTERS, _MOST_FEATURES = 1000, 6


def page(findings: Findings, stem: Path, command: str) -> str:
    """`command` is the one that takes the verdicts which the page downloads."""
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
    content = {
        "storageKey": f"pmlbench:{digest_json([findings.data.digest, findings.data.label_names])[:12]}:",
        "fileName": f"{stem.name}{endings.VERDICTS}",
        "border": border,
        "labelNames": findings.data.label_names,
        "rowNumbers": findings.row_numbers,
        "rowNames": findings.row_names,
        "pairs": {
            "row": rows.tolist(),
            "label": labels.tolist(),
            "probability": [None if np.isnan(value) else value for value in probabilities.round(5).tolist()],
            "kind": kinds.tolist(),
            "borderline": borderline.astype(int).tolist(),
            "verdict": np.select([verdicts == 1, verdicts == 0], ["true", "false"], "").tolist(),
        },
        **_previews(findings, list(dict.fromkeys(rows[np.argsort(-doubts, kind="stable")].tolist())), stem.parent),
    }

    def by_label(chosen: Indices) -> list[int]:
        return np.bincount(labels[chosen], minlength=len(findings.data.label_names)).tolist()

    return (
        templates(Path(__file__).parent)
        .get_template("audit.html")
        .render(
            findings=findings,
            content=content,
            stem=stem.name,
            endings=endings,
            command=command,
            caveat=CAVEAT,
            margin=_BORDERLINE,
            borderline=by_label(borderline),
            missing=by_label(kinds == "missing"),
            removed=int((audit.candidates > findings.cleaned).sum()),
            added=int((audit.candidates < findings.cleaned).sum()),
            emptied=int((audit.candidates.any(axis=1) > findings.cleaned.any(axis=1)).sum()),
            verdicts=int((~np.isnan(audit.verdicts)).sum()),
            grouped=int(sizes[sizes > 1].sum()),
            folds=int(audit.folds.max()) + 1,
        )
    )


def _previews(findings: Findings, rows: list[int], folder: Path) -> dict[str, dict[int, str]]:
    """Return what is shown of each row. `rows` has the most doubtful first, as only so many thumbnails fit."""
    inputs = findings.data.inputs
    if isinstance(inputs, Texts):
        texts = {row: _shortened(inputs.strings[row]) for row in rows}
    elif isinstance(inputs, Images):
        paths = inputs.paths if isinstance(inputs, ImageFiles) else None
        return {
            "texts": {},
            "thumbnails": {row: _thumbnail(inputs, row) for row in rows[:_MOST_THUMBNAILS]},
            "links": {row: _link(paths[row], folder) for row in rows} if paths else {},
        }
    else:
        names = findings.data.feature_names or numbered("feature", inputs.shape[1])
        texts = {row: _first_features(inputs, row, names) for row in rows}
    return {"texts": texts, "thumbnails": {}, "links": {}}


def _link(path: Path, folder: Path) -> str:
    return quote(os.fsencode(Path(os.path.relpath(path, folder)).as_posix()))


def _shortened(text: str) -> str:
    return text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}…"


def _first_features(features: Any, row: int, names: tuple[str, ...]) -> str:
    if isinstance(features, csr_array):
        span = slice(*features.indptr[row : row + 2])
        columns, values = features.indices[span], features.data[span]
    else:
        columns = np.flatnonzero(features[row])
        values = features[row, columns]
    shown = [f"{names[at]}: {value:.4g}" for at, value in zip(columns[:_MOST_FEATURES], values, strict=False)]
    return ", ".join(shown + ["…"] * (len(columns) > _MOST_FEATURES))


def _thumbnail(images: Images, row: int) -> str:
    image, buffer = images.open(row), io.BytesIO()
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    image.save(buffer, "JPEG", quality=60, optimize=True)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
