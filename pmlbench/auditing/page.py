"""An audit as one page that carries its own thumbnails."""

import base64
import io
from functools import cache, partial
from pathlib import Path

import numpy as np

from pmlbench.auditing.findings import Findings
from pmlbench.data import audit_endings as endings
from pmlbench.data.images import Images
from pmlbench.report.writers.page import templates

_SHOWN, _THUMBNAIL = 200, 160


def page(findings: Findings, stem: str) -> str:
    audit, images = findings.audit, findings.data.inputs
    sizes = np.bincount(audit.groups)
    doubtful = [line for line in findings.candidates if line["probability"] is not None and not line["verdict"]]
    return (
        templates(Path(__file__).parent)
        .get_template("page.html")
        .render(
            findings=findings,
            stem=stem,
            endings=endings,
            doubtful=doubtful[:_SHOWN],
            missing=[line for line in findings.missing if not line["verdict"]][:_SHOWN],
            removed=int((audit.candidates > findings.cleaned).sum()),
            added=int((audit.candidates < findings.cleaned).sum()),
            emptied=int((audit.candidates.any(axis=1) > findings.cleaned.any(axis=1)).sum()),
            verdicts=int((~np.isnan(audit.verdicts)).sum()),
            duplicates=int(sizes[sizes > 1].sum()),
            folds=int(audit.folds.max()) + 1,
            thumbnail=cache(partial(_thumbnail, images, findings.row_numbers)) if isinstance(images, Images) else None,
        )
    )


def _thumbnail(images: Images, numbers: list[int], number: int) -> str:
    image, buffer = images.open(numbers.index(number)), io.BytesIO()
    image.thumbnail((_THUMBNAIL, _THUMBNAIL))
    image.save(buffer, "JPEG", quality=70)
    return f"data:image/jpeg;base64,{base64.b64encode(buffer.getvalue()).decode()}"
