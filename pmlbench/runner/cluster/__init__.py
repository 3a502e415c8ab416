"""Running a suite on a cluster."""
