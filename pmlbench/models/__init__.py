"""A trained method outside the benchmark: fitting it on a user's data, keeping it, and applying it."""
