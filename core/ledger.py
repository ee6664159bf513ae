"""The one rule for outputs: BoxNet replaces only a file that it wrote itself, and that nobody has changed since."""

import hashlib
import os
import shutil
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import chain, count, islice
from pathlib import Path
from typing import Any

from boxnet.errors import BoxNetError
from boxnet.files import atomic, partial_name, replace
from boxnet.folder import parse_record, record_line
from boxnet.progress import say

_NAMED = 20  # files in one message


class Ledger:
    """The hashes of files that are written together, such as those of one image or of a bundle.

    The record's first line has the hash of what BoxNet wrote under "files", that of each person's file that took its
    place under "kept", and any notes. Rows may follow, a line each.

    Args:
        folder: the output folder, to which all names are relative.
        record: where the ledger is stored.

    >>> ledger = Ledger(Path("run"), ".ledger/tables.json")
    >>> with staging(ledger.folder) as staged:  # doctest: +SKIP
    ...     write_json(staged / "labels.json", labels)
    ...     ledger.commit(staged)
    """

    def __init__(self, folder: Path, record: str) -> None:
        self.folder, self.path = folder, folder / record

    def head(self) -> dict[str, Any]:
        """The first line. Empty if that is missing or damaged: then no file counts as BoxNet's own."""
        with suppress(BoxNetError):
            head = next(self._lines(), {})
            if isinstance(head.get("files"), list):  # format 1 has names, but no hashes
                head["files"] = dict.fromkeys(head["files"])
            paths = map(Path, (*head.get("files", ()), *head.get("kept", ())))
            if "files" in head and not any(path.anchor or ".." in path.parts for path in paths):
                return head
        return {}

    def rows(self) -> Iterator[dict[str, Any]]:
        """The other lines."""
        return islice(self._lines(), 1, None)

    def files(self) -> dict[str, str | None]:
        """The hash that each file had at the last commit."""
        head = self.head()
        return head.get("files", {}) | head.get("kept", {})

    def is_intact(self) -> bool:
        """Whether the record is sound, and every file is as it was at the last commit."""
        try:
            sum(1 for _ in self._lines())
        except BoxNetError:
            return False
        return all(known and file_hash(self.folder / name) == known for name, known in self.files().items())

    def changed(self, names: Iterable[str]) -> list[str]:
        """Those of ``names`` that hold anything but what BoxNet wrote. Hidden files are BoxNet's alone."""
        written = self.head().get("files", {})
        visible = (name for name in sorted(set(names)) if "/." not in name)
        return [name for name in visible if file_hash(self.folder / name) not in (None, written.get(name))]

    def commit(
        self,
        staged: Path,
        *,
        keep: Collection[str] = (),
        outdated: Iterable[str] = (),
        notes: Mapping[str, Any] | None = None,
        rows: Iterable[Mapping[str, Any]] = (),
    ) -> list[str]:
        """Put the files under ``staged`` in place of the earlier ones, and return the names of those that were kept.

        The earlier files go first, then the record is written, then the new files arrive. So wherever this is
        killed, old and new are never mixed, and none of BoxNet's files looks like a person's.

        Args:
            keep: names under which a person's file stays. Under any other, it is set aside.
            outdated: further names to clear, though they are neither staged nor recorded.
        """
        new, kept = hashes(staged), {}
        present = {name: file_hash(self.folder / name) for name in (*self.files(), *outdated, *new)}
        differing = [name for name, found in present.items() if found is None or found != new.get(name)]
        changed = self.changed(differing)
        for name in differing:
            if name not in changed:
                with suppress(PermissionError):  # Windows, while a reader has it open
                    (self.folder / name).unlink(missing_ok=True)
            elif name in keep:
                kept[name] = present[name]
            else:
                say(f"{self.folder / name} is not as BoxNet wrote it, and is now {set_aside(self.folder, name)}")
        self.write({**(notes or {}), "files": new, "kept": kept}, rows)
        for name in new:
            if name in differing and name not in kept:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                replace(staged / name, self.folder / name)
        return sorted(kept)

    def write(self, head: Mapping[str, Any], rows: Iterable[Mapping[str, Any]] = ()) -> None:
        """Write the record alone."""
        with atomic(self.path) as partial, partial.open("w", encoding="ascii") as file:
            file.writelines(map(record_line, chain([head], rows)))

    def _lines(self) -> Iterator[dict[str, Any]]:
        if self.path.is_file():
            with self.path.open("rb") as file:
                yield from (parse_record(line, self.path) for line in file)


@contextmanager
def staging(folder: Path) -> Iterator[Path]:
    """A hidden folder in which to write what a ``Ledger`` will commit. Errors name a file by its final place."""
    staged = folder / partial_name()
    try:
        staged.mkdir(parents=True)
        yield staged
    except BoxNetError as error:
        error.args = (str(error).replace(str(staged), str(folder)),)
        raise
    except OSError as error:
        if error.filename:
            error.filename = str(error.filename).replace(str(staged), str(folder))
        raise
    finally:
        shutil.rmtree(staged, ignore_errors=True)


def set_aside(folder: Path, name: str, *, copy: bool = False) -> Path:
    """Move a file, or copy a file or a folder, to the first of ``kept/1``, ``kept/2``, … that has none of that name."""
    places = (folder / "kept" / str(number) / name for number in count(1))
    target = next(place for place in places if not os.path.lexists(place))
    target.parent.mkdir(parents=True, exist_ok=True)
    return (folder / name).copy(target) if copy else (folder / name).move(target)


def tell_kept(folder: Path, names: Sequence[str]) -> None:
    """Name the files that stayed in place of BoxNet's own."""
    if names:
        listed = ", ".join(names[:_NAMED]) + (f" and {len(names) - _NAMED} more" if len(names) > _NAMED else "")
        say(
            f"Kept in {folder}, as changed by hand or written by an earlier release: {listed}. "
            "Delete a file to have it made again."
        )


def file_hash(path: Path) -> str | None:
    """A hash of all of a file. None if it is missing or empty, and so holds nothing to lose."""
    if not path.is_file():
        return "folder" if path.is_dir() else None
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:32] if path.stat().st_size else None


def hashes(folder: Path) -> dict[str, str | None]:
    """The hash of each file under ``folder``, by name and in order of name."""
    files = sorted(filter(Path.is_file, folder.rglob("*")))
    return {path.relative_to(folder).as_posix(): file_hash(path) for path in files}


def relative(path: Path, folder: Path) -> str:
    """The way from an output folder to an input, which stays the same if both are moved together."""
    whole = Path(os.path.normpath(path.absolute().parent.resolve() / path.name))
    with suppress(ValueError):  # on another drive
        whole = whole.relative_to(folder.resolve(), walk_up=True)
    return whole.as_posix()
