"""Copies of a user's label files in which some labels are changed, and all else is as it was."""
