"""What the methods that work on feature rows share: scaling, least squares and the parts of their solvers."""
