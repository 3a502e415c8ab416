"""pml-verdict: a calibrator of candidates that is learnt on real noise, and updated by verdicts."""

from .method import PMLVerdict

__all__ = ["PMLVerdict"]
