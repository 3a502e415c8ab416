"""The errors that pmlbench raises on purpose."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Bad input. The message is one sentence that names the place, the cause and the cure."""


class TrainingError(RuntimeError):
    """A fit that cannot give a usable model, such as one whose loss is no longer finite."""


def unknown_name(kind: str, name: str, known: Iterable[str], *, otherwise: str = "") -> InputError:
    """Return the error for a name that is not among `known`, with the nearest one as its cure.

    `otherwise` is a second cure. Without one, the message lists every known name.
    """
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.5)
    cures = [f'use "{by_lower_case[match]}"' for match in nearest]
    cures.append(otherwise or f"choose from {', '.join(sorted(by_lower_case.values()))}")
    return InputError(f'unknown {kind} "{name}"; {", or ".join(cures)}.')
