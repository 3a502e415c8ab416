"""Data sets, noise protocols, splits, file readers and caches."""
