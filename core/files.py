"""Reading users' text files, and writing files so that a half-written one never looks finished."""

import errno
import json
import os
import secrets
import shutil
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from boxnet.errors import BoxNetError

MAX_BYTES = 2**30
_WAITS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)  # seconds, for a reader to close a file


def read_bytes(path: Path) -> bytes:
    """The content of a user's file, or one line that says why not."""
    try:
        if path.stat().st_size > MAX_BYTES:
            raise BoxNetError(f"{path}: larger than the limit of {MAX_BYTES >> 30} GB")
        return path.read_bytes()
    except OSError as error:
        raise BoxNetError(f"{path}: {error.strerror}") from None


def read_text(path: Path) -> str:
    """``read_bytes``, as UTF-8 text."""
    try:
        return read_bytes(path).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise BoxNetError(f"{path}: not UTF-8 text; save it again as UTF-8") from None


def read_json(path: Path) -> Any:
    """Parse a user's JSON file, or say in one line why not."""

    def unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
        if len(mapping := dict(pairs)) < len(pairs):
            key = Counter(key for key, _ in pairs).most_common(1)[0][0]
            raise BoxNetError(f"{path}: has the key {key!r} twice in one place")
        return mapping

    try:
        return json.loads(read_bytes(path), object_pairs_hook=unique)
    except RecursionError:
        raise BoxNetError(f"{path}: nested too deeply") from None
    except ValueError as error:
        raise BoxNetError(f"{path}: not valid JSON, or cut short ({error})") from None


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path with the same extension, which replaces ``path`` if the block succeeds.

    >>> with atomic(Path("masks/a.png")) as partial:  # doctest: +SKIP
    ...     picture.save(partial)
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(partial_name() + "".join(path.suffixes[-2:])[-16:])
    try:
        yield partial
        with partial.open("r+b") as written:
            os.fsync(written.fileno())
        replace(partial, path)
    except OSError as error:
        if error.errno and error.filename in (None, str(partial)):  # a full disk names no file
            error.filename = str(path)
        raise
    finally:
        partial.unlink(missing_ok=True)


def partial_name() -> str:
    """A new hidden name for what is being written. The next run sweeps up any that a kill has left."""
    return f".partial-{secrets.token_hex(4)}"


def replace(source: Path, target: Path) -> None:
    """Rename a file over another. Windows refuses while a reader has that open: then wait, and at last copy."""
    for seconds in _WAITS:
        try:
            source.replace(target)
            return
        except PermissionError:
            time.sleep(seconds)
        except OSError as error:
            if error.errno != errno.EXDEV:  # a folder that links to another disk
                raise
            break
    shutil.copyfile(source, target)


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically. Bytes of a file name that are not UTF-8 are escaped, as JSON would."""
    with atomic(path) as partial:
        partial.write_text(text, encoding="utf-8", errors="backslashreplace", newline="")


def write_json(path: Path, value: Any) -> None:
    """Write JSON atomically."""
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False, allow_nan=False) + "\n")
