"""The clicks store: the folder of clicks files that a front end edits."""

from collections.abc import Iterable
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from boxnet.annotations import Annotation, Shape, find_clicks, read_clicks, write_clicks
from boxnet.annotations.clicks import Name
from boxnet.annotations.clicks_file import explain
from boxnet.errors import BoxNetError
from boxnet.imaging import Image


class ClicksFile:
    """Loads and saves a clicks file, and replaces only the version of it that it has itself read or written."""

    def __init__(self, path: Path, image: Image) -> None:
        self.path, self.size, self.depth, self.is_slide = path, image.size, image.depth, image.is_slide
        self._blank = Annotation(size=self.size, complete=False, objects=())
        self._seen: tuple[int, ...] | None = None

    def load(self) -> Annotation:
        """The file's content, with completeness spelt out so that no later edit changes it by implication."""
        stamp = self._stamp()
        annotation = self._blank if stamp is None else read_clicks(self.path, self.size, self.depth)
        for n, shape in enumerate(annotation.objects, 1):
            if shape.version_2_keys:
                raise BoxNetError(f"{self.path}: object {n}: {shape.version_2_keys[0]!r} cannot be edited here yet")
        self._seen = stamp
        if annotation.complete:
            return annotation
        done = [n for n in range(self.depth) if annotation.is_complete(n, volume=self.depth > 1, slide=self.is_slide)]
        if self.depth > 1:
            return annotation.replace(complete=False, slices=done)
        return annotation.replace(complete=bool(done), slices=())

    def save(self, annotation: Annotation) -> None:
        """Write the file. An annotation that says nothing has none, like an image that was never opened."""
        if self.is_stale():
            raise BoxNetError(f"{self.path}: changed by another program, so not saved")
        try:
            if annotation == self._blank:
                self.path.unlink(missing_ok=True)
            else:
                write_clicks(self.path, annotation)
        except OSError as error:
            raise BoxNetError(f"{self.path}: not saved: {error.strerror}") from None
        self._seen = self._stamp()

    def add(self, shapes: Iterable[Shape]) -> None:
        """Append objects to the file."""
        if more := tuple(shapes):
            annotation = self.load()
            self.save(annotation.replace(objects=annotation.objects + more))

    def is_stale(self) -> bool:
        """Whether the file is not the one last loaded or saved."""
        return self._stamp() != self._seen

    def _stamp(self) -> tuple[int, ...] | None:
        try:
            status = self.path.stat()
        except FileNotFoundError:
            return None
        except OSError as error:
            raise BoxNetError(f"{self.path}: {error.strerror}") from None
        return status.st_mtime_ns, status.st_size, status.st_ino


class ClicksStore:
    """A folder of clicks files, which need not exist yet."""

    def __init__(self, folder: Path) -> None:
        if folder.exists() and not folder.is_dir():
            raise BoxNetError(f"{folder}: is a file; name a folder for the clicks files")
        self.folder = folder.absolute()  # napari's console, or a plugin, may change the working folder

    def paths(self) -> dict[str, Path]:
        """The files that there are, by the stem of their image."""
        return find_clicks(self.folder) if self.folder.exists() else {}

    def open(self, image: Image) -> ClicksFile:
        """An image's file, however its name is spelt, or the one that it would get."""
        path = self.folder / f"{image.stem}.json"
        return ClicksFile(path if path.exists() else self.paths().get(image.stem, path), image)


def class_name(name: str) -> str:
    """A name that a user gave, as a clicks file would hold it."""
    try:
        return TypeAdapter(Name).validate_python(name)
    except ValidationError as error:
        raise BoxNetError(f"{name[:40]!r} cannot be a class: {explain(error)[0]}") from None


def is_finished(annotation: Annotation, depth: int) -> bool:
    """Whether an annotation from ``ClicksFile.load`` is complete everywhere."""
    return bool(annotation.complete) or len(annotation.slices) == depth
