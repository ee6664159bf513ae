"""Taking charge of an output folder without harming anything in it, and the records that let a run go on there."""

import hashlib
import json
import os
import shutil
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from boxnet.errors import BoxNetError
from boxnet.files import write_text
from boxnet.parallel import is_first, once

type Kind = Literal["training", "prediction"]


def digest(*values: Any) -> str:
    """A short fingerprint of JSON-like values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True, default=str).encode()).hexdigest()[:16]


def record_line(record: Mapping[str, Any]) -> str:
    """One line of ASCII JSON, led by a checksum of the rest."""
    return json.dumps({"crc": _checksum(record), **record}) + "\n"


def parse_record(line: bytes, path: Path) -> dict[str, Any]:
    """The inverse of ``record_line``, for a line of ``path``. A record of an earlier release has no checksum."""
    with suppress(ValueError, RecursionError):
        record = json.loads(line)
        if isinstance(record, dict) and record and record.pop("crc", None) in (None, _checksum(record)):
            return record
    raise damaged(path)


def _checksum(record: Mapping[str, Any]) -> int:
    return zlib.crc32(json.dumps(record).encode())


def damaged(path: Path) -> BoxNetError:
    """The refusal of a file that a run can make again."""
    return BoxNetError(f"{path}: is damaged; delete it and run the same command again")


def write_record(path: Path, record: Mapping[str, Any]) -> None:
    """Write a JSON object that only BoxNet reads."""
    write_text(path, record_line(record))


def read_record(path: Path) -> dict[str, Any]:
    """What ``write_record`` wrote; empty if there is no such file."""
    return parse_record(path.read_bytes(), path) if path.is_file() else {}


@contextmanager
def claim(folder: Path, kind: Kind, inputs: Iterable[Path] = ()) -> Iterator[None]:
    """Hold ``folder`` for one run. It must be new, empty, or the output of an earlier run of the same kind."""
    lock = FileLock(folder / f".boxnet-{kind}.lock", blocking=False, thread_local=False)
    once(lambda: _take(folder, kind, inputs, lock))
    try:
        yield
    finally:
        if is_first():
            lock.release()


def _take(folder: Path, kind: Kind, inputs: Iterable[Path], lock: FileLock) -> None:
    marker, root = folder / f".boxnet-{kind}", folder.resolve()
    check_folder(folder)
    for path in inputs:
        inside = path.resolve().is_relative_to(root) and not path.resolve().is_relative_to(root / "data")
        if inside:
            raise BoxNetError(f"{folder}: holds the input {path}; choose another output folder")
    held = sorted(path.name for path in folder.glob("[!.]*") if path.name != "Thumbs.db")
    if held and not marker.exists():
        raise BoxNetError(f"{folder}: holds {held[0]}, which is no {kind} output of BoxNet; choose a new folder")
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock.acquire()
    except Timeout:
        raise BoxNetError(
            f"{folder}: another BoxNet run is writing here; wait for it, or choose a new folder"
        ) from None
    marker.touch()
    others = [path.parent for path in folder.glob("*/**/.boxnet-*")]  # such as RUN/predicted, where a run may be alive
    for left_over in list(folder.rglob(".partial-*")):  # by a run that was killed
        if not any(map(left_over.is_relative_to, others)):
            shutil.rmtree(left_over) if left_over.is_dir() else left_over.unlink(missing_ok=True)


def check_folder(folder: Path) -> None:
    """Raise unless ``folder`` is a folder, or can become one."""
    for path in (folder, *folder.parents):
        if os.path.lexists(path) and not path.is_dir():
            what = "a file" if path.exists() else "a link that leads nowhere, or in a loop"
            raise BoxNetError(f"{path}: is {what}, not a folder")
