"""``progress.json``, from which other programs learn how far a run is."""

import time
from collections.abc import Iterable, Iterator
from pathlib import Path

from boxnet.files import write_json
from boxnet.parallel import is_first
from boxnet.progress import track

# Where each part of a whole run begins and ends.
_SPANS = {
    "Reading": (0.0, 0.02),
    "Rough network": (0.02, 0.25),
    "Boundary network": (0.25, 0.3),
    "Graph search": (0.3, 0.35),
    "Fine network": (0.35, 0.99),
}


class ProgressFile:
    """Keeps the file up to date, about once a second."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def track[Item](self, items: Iterable[Item], stage: str, total: int, done: int = 0) -> Iterator[Item]:
        """Yield ``items`` under a progress bar. ``done`` of the ``total`` were finished earlier."""
        (start, end), last = _SPANS[stage], 0.0
        for count, item in enumerate(track(items, stage, total, done), done):
            if time.monotonic() - last > 1:
                self.write(stage, count, total, start + (end - start) * count / total)
                last = time.monotonic()
            yield item

    def write(self, stage: str, done: int, total: int, fraction: float) -> None:
        """Write the file now."""
        if is_first():
            write_json(self.path, {"stage": stage, "done": done, "total": total, "fraction": fraction})
