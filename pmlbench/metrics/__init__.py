"""Metrics, as pure functions of arrays. Values are fractions."""
