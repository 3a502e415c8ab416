"""PML-CD: calibrated disambiguation (Li, Jia, Yu and Miao, 2025)."""

from .method import PMLCD, LinearPMLCD

__all__ = ["PMLCD", "LinearPMLCD"]
