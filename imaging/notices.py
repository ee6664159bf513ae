"""Telling the user how files were read, in few lines however many there are."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

from boxnet.progress import say


def some(names: Sequence[str], shown: int = 8) -> str:
    """The first few names, and a count of the rest."""
    return ", ".join(names[:shown]) + (f" and {len(names) - shown} more" if len(names) > shown else "")


def say_once(path: Path, message: str) -> None:
    """Say something of a file or folder, unless this process has said it already."""
    _say(path.absolute(), f"{path}: {message}")


@cache
def _say(place: Path, line: str) -> None:
    say(line)
