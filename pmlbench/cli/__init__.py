"""Argument parsing and printing. Commands import what they need when called, so `--help` is quick."""
