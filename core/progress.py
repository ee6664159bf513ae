"""The one progress bar, and messages that do not tear it."""

import sys
from collections.abc import Iterable, Iterator
from threading import RLock

from tqdm import tqdm

from boxnet.parallel import is_first

tqdm.set_lock(RLock())  # its own lock is for several processes, and starts one more to watch it


def track[Item](items: Iterable[Item], description: str, total: int | None = None, done: int = 0) -> Iterator[Item]:
    """Yield ``items`` under a bar with the time left. ``done`` of the ``total`` were finished earlier."""
    pause = 0.2 if sys.stderr.isatty() else 5  # a log keeps every redraw
    yield from tqdm(
        items, description, total, initial=done, delay=1, mininterval=pause, dynamic_ncols=True, disable=not is_first()
    )


def say(message: str) -> None:
    """Tell the user, once however many processes there are."""
    if is_first():
        tqdm.write(message, file=sys.stderr)
