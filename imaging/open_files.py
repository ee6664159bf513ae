"""Keeping the last few files of many images open, so that each is parsed once and not once for every image."""

import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from stat import S_ISDIR
from typing import Any

_KEPT = 4
_ZARR_METADATA = ("zarr.json", ".zattrs", "*/zarr.json", "*/.zarray")
_LOCK = threading.Lock()


class _Kept:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.content: Any = None

    def __del__(self) -> None:
        if hasattr(self.content, "close"):
            self.content.close()


@lru_cache(maxsize=_KEPT)
def _kept(*key: object) -> _Kept:
    return _Kept()


def stamp(path: Path) -> tuple[object, ...]:
    """Changes if the file does, or the metadata in a Zarr folder."""
    status = path.stat()
    if S_ISDIR(status.st_mode):
        return tuple(stamp(file) for name in _ZARR_METADATA for file in sorted(path.glob(name))) or (str(path),)
    return str(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


@contextmanager
def kept_open[T](path: Path, load: Callable[[Path], T]) -> Iterator[T]:
    """What ``load`` makes of a file, for one thread at a time. A forked process, with its own position, loads anew."""
    with _LOCK:
        kept = _kept(load, os.getpid(), stamp(path))
    with kept.lock:
        if kept.content is None:
            kept.content = load(Path(path))
        yield kept.content
