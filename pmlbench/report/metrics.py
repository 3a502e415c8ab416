"""The metrics that a table can show: their names, units and directions."""

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, replace

from pmlbench.errors import unknown_name
from pmlbench.metrics.thresholded import TOP_K
from pmlbench.report.board import Table
from pmlbench.store.record import Record


@dataclass(frozen=True)
class Metric:
    key: str
    title: str
    higher_is_better: bool
    unit: str = "%"
    scale: float = 100
    stored_as: str = ""  # its name in a record, where that is not `key`

    @property
    def axis_label(self) -> str:
        return textwrap.fill(f"{self.title} ({self.unit})", 28)

    @property
    def is_calibrated(self) -> bool:
        return "calibrated" in (self.stored_as or self.key)

    def of(self, record: Record) -> float | None:
        """Return the value in the unit that tables show, or None if the run has none."""
        name = self.stored_as or self.key
        value = record.metrics.get(name) if self.unit == "%" else getattr(record.cost, name)
        return None if value is None else value * self.scale


_THRESHOLDED = {"hamming_loss": "Hamming loss", "micro_f1": "Micro F1", "macro_f1": "Macro F1"}
_THRESHOLDED |= {key: key.upper() for key in ("cp", "cr", "cf1", "op", "or", "of1")}
_RULES = {
    "": "at probability 0.5",
    "_raw": "at probability 0.5",
    "_calibrated": "at calibrated probability 0.5",
    f"_top{TOP_K}": f"of the top {TOP_K}",
    "_estimated": "at the estimated threshold",
}
METRICS = {
    metric.key: metric
    for metric in [
        Metric("map", "mAP", True),
        Metric("ece", "ECE", False),
        Metric("calibrated_ece", "Calibrated ECE", False),
        Metric("calibrated_brier", "Calibrated Brier score", False),
        Metric("classwise_ece", "Class-wise ECE", False),
        Metric("brier", "Brier score", False),
        Metric("ranking_loss", "Ranking loss", False),
        Metric("one_error", "One-error", False),
        Metric("coverage", "Coverage", False),
        Metric("instance_ap", "Instance-wise average precision", True),
        Metric("disambiguation_ap", "Disambiguation AP", True),
        Metric("disambiguation_ece", "Disambiguation ECE of the final model", False),
        Metric("confidence_ece", "Disambiguation ECE of the confidences first weighed", False),
        Metric("weight_ece", "Disambiguation ECE of the first weights", False),
        Metric("confidence_ece_bin_centres", "Disambiguation ECE of the confidences, by bin centres", False),
        Metric("weight_ece_bin_centres", "Disambiguation ECE of the weights, by bin centres", False),
        *(
            Metric(key + suffix, f"{title} {rule}", key != "hamming_loss", stored_as=key if suffix == "_raw" else "")
            for suffix, rule in _RULES.items()
            for key, title in _THRESHOLDED.items()
        ),
        Metric("seconds", "Training time", False, "s", 1),
        Metric("samples_per_second", "Training speed", True, "samples/s", 1),
        Metric("peak_memory", "Peak memory", False, "MB", 1e-6),
        Metric("peak_gpu_memory", "Peak GPU memory", False, "MB", 1e-6),
    ]
}
MAP, SECONDS = METRICS["map"], METRICS["seconds"]


def find_metric(name: str) -> Metric:
    key = name.strip().lower().replace("-", "_")
    if key not in METRICS:
        raise unknown_name("metric", name, METRICS)
    return METRICS[key]


def is_measured(table: Table, metric: Metric) -> bool:
    return any(metric.of(run) is not None for run in table.runs)


def as_shown(table: Table, metric: Metric) -> Metric:
    """Return a thresholded metric at the calibrated threshold, if every run of the table has that."""
    calibrated = METRICS.get(f"{metric.key}_calibrated")
    if calibrated and table.runs and all(calibrated.of(run) is not None for run in table.runs):
        return replace(calibrated, key=metric.key, stored_as=calibrated.key)
    return metric


def calibrated_partner(table: Table, metric: Metric) -> Metric | None:
    """Return the metric that stands beside ECE or the Brier score: the same one after calibration."""
    partner = METRICS.get(f"calibrated_{metric.key}")
    return partner if partner and is_measured(table, partner) else None


def with_partners(table: Table, metrics: Sequence[Metric]) -> list[Metric]:
    paired = [one for metric in metrics for one in (as_shown(table, metric), calibrated_partner(table, metric)) if one]
    return [*dict.fromkeys(paired)]
