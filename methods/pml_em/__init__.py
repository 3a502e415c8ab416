"""pml-em: expectation-maximisation under a model of the noise, with cross-fitted scores."""

from .method import PMLEM

__all__ = ["PMLEM"]
