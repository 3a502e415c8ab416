"""Extra trees: a forest of randomised trees, each of which predicts all labels."""

from .method import ExtraTrees

__all__ = ["ExtraTrees"]
