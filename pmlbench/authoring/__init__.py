"""Tools for the author of a method: a first file, its card, and the test of its promises."""
