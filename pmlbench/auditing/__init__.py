"""Finding the candidates that are probably false in a user's own data, with no clean labels."""

DEFAULT_METHOD = "pml-em"
SAMPLE_SIZE = 200  # candidates
