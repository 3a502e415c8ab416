"""An audit's account of the data: how many tags are false, what the copy does, and what a new round changed."""

import base64
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from math import isnan
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import BaseModel, ValidationError

from pmlbench.arrays import Binary
from pmlbench.auditing.cleaning import removed_unreviewed
from pmlbench.auditing.estimates import Estimate
from pmlbench.auditing.lists import Findings
from pmlbench.auditing.sample import Sample
from pmlbench.digests import digest_binary
from pmlbench.text import counted


class Figures(BaseModel):
    """The content of audit-summary.json. An estimate and its 95% interval are null without a checked sample."""

    false_share: float | None
    false_share_low: float | None
    false_share_high: float | None
    candidates: int
    verdicts: int
    sample_verdicts: int
    sample_skipped: int
    removed: int  # by the cleaned copy
    removed_unreviewed: int
    added: int
    fixed: float | None  # false tags among those removed
    fixed_low: float | None
    fixed_high: float | None
    lost: float | None  # true tags among them
    lost_low: float | None
    lost_high: float | None
    candidates_digest: str  # this and the next let a later round say what it changed
    cleaned_bits: str


@dataclass(frozen=True, eq=False)
class Summary:
    findings: Findings
    earlier_files: Iterable[Path] = ()  # where the round before may have left its summary, likeliest first

    @cached_property
    def figures(self) -> Figures:
        audit, cleaned = self.findings.audit, self.findings.cleaned
        removed, sample = audit.candidates > cleaned, audit.sample
        unreviewed = int(np.isnan(audit.verdicts[removed]).sum())
        false, true = removed_unreviewed(sample, audit.doubted(self.findings.threshold))
        fixed = Estimate(*(part + removed.sum() - unreviewed for part in false))
        return Figures(
            **_fields("false_share", sample.false_share()),
            candidates=int(audit.candidates.sum()),
            verdicts=int(np.isfinite(audit.verdicts).sum()),
            sample_verdicts=sample.size,
            sample_skipped=sample.skipped,
            removed=int(removed.sum()),
            removed_unreviewed=unreviewed,
            added=int((audit.candidates < cleaned).sum()),
            **_fields("fixed", fixed, 1),
            **_fields("lost", true, 1),
            candidates_digest=digest_binary(audit.candidates),
            cleaned_bits=base64.b64encode(zlib.compress(np.packbits(cleaned).tobytes())).decode(),
        )

    @cached_property
    def changes(self) -> Binary:
        """[n, C]: this round's cleaned copy less that of the round before."""
        return self.findings.cleaned - (self._earlier[1] if self._earlier else self.findings.cleaned)

    def rule(self) -> str:
        """Say how the cleaned copy was made."""
        if (threshold := self.findings.threshold) is not None:
            return f"at a threshold of {threshold:g}"
        return "as far as the sample supports" if self.figures.removed_unreviewed else "by verdicts only"

    def account(self) -> list[str]:
        """Return sentences on what the cleaned copy fixes and loses, and on the false tags."""
        figures, sample, sentences = self.figures, self.findings.audit.sample, []
        if figures.removed_unreviewed and figures.lost is not None:
            fixed, lost = (_estimate(figures, name).as_count() for name in ("fixed", "lost"))
            sentences.append(f"The copy fixes {fixed} false tags, and loses {lost} true ones.")
        elif figures.removed_unreviewed:
            sentences.append("No verdict of the sample says how many true tags the copy loses.")
        elif 0 < sample.size < figures.candidates and self.findings.threshold is None:
            sentences.append("The sample does not show that unreviewed tags can be removed safely.")
        if figures.added:
            sentences.append(f"Your verdicts add {counted(figures.added, 'label')}.")
        if sample.size:
            sentences.append(f"Of all tags, {sample.false_share().as_percent()} are false, by {basis(sample)}.")
        elif figures.verdicts:
            sentences.append(f"The share of false tags is unknown: {NO_SAMPLE}.")
        return sentences

    def since_earlier(self) -> str | None:
        """Return a sentence on what changed, if this is a later round."""
        if not self._earlier:
            return None
        before, now = self._earlier[0], self.figures
        removed, restored = int((self.changes < 0).sum()), int((self.changes > 0).sum())
        if not (removed or restored or before.verdicts or now.verdicts):
            return None
        return (
            f"The round before had {counted(before.verdicts, 'verdict')}, and this one has {now.verdicts:,}. "
            f"Its share of false tags was {_estimate(before, 'false_share').as_percent()}. "
            f"Since then the copy has dropped {counted(removed, 'tag')} and gained {restored:,}."
        )

    @cached_property
    def _earlier(self) -> tuple[Figures, Binary] | None:
        """The figures and the cleaned copy of the round before."""
        cleaned = self.findings.cleaned
        for path in self.earlier_files:
            try:
                figures = Figures.model_validate_json(path.read_bytes())
                bits = np.frombuffer(zlib.decompress(base64.b64decode(figures.cleaned_bits)), np.uint8)
            except (OSError, ValidationError, ValueError, zlib.error):
                continue
            if figures.candidates_digest == self.figures.candidates_digest:
                return figures, np.unpackbits(bits, count=cleaned.size).reshape(cleaned.shape).astype(np.int32)
        return None


NO_SAMPLE = (
    "the verdicts do not cover the first rows of this data's random sample. "
    "Check its rows in order, and use the data as it was when the sample was drawn"
)


def basis(sample: Sample) -> str:
    """Say what the estimates rest on."""
    skipped = f", widened for {counted(sample.skipped, 'skipped tag')}" * bool(sample.skipped)
    return f"a random sample of {counted(sample.size, 'verdict')} (95% intervals{skipped})"


def _fields(name: str, estimate: Estimate, digits: int = 15) -> dict[str, Any]:
    values = [None if isnan(estimate.value) else round(part, digits) for part in estimate]
    return dict(zip((name, f"{name}_low", f"{name}_high"), values, strict=True))


def _estimate(figures: Figures, name: str) -> Estimate:
    return Estimate(*np.array([getattr(figures, f"{name}{end}") for end in ("", "_low", "_high")], float))
