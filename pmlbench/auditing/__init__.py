"""Finding the candidates that are probably false in a user's own data, with no clean labels."""
