"""Finding the candidates that are probably false in a user's own data, with no clean labels."""

SAMPLE_SIZE = 200  # candidates


def default_method(*, has_sample: bool, has_settings: bool) -> str:
    """Without a checked sample, pml-verdict can only guess how many tags are false. Settings alone are pml-em's."""
    return "pml-verdict" if has_sample and not has_settings else "pml-em"
