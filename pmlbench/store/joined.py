"""The boards that a store has joined. It keeps a copy of their runs, so that it can move and they can go."""

from pathlib import Path

from pmlbench.store.folder import Store

FOLDER = "joined"


def joined_boards(store: Path | str) -> list[Path]:
    """Return the copies that `pmlbench run --join` has put in a store. Each is a board, under the board's name."""
    return sorted(path for path in (Path(store).expanduser() / FOLDER).glob("*") if Store(path).is_board)
