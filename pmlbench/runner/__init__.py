"""From a suite to planned runs, and from each run to a record."""
