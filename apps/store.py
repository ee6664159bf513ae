"""The clicks store: the folder of clicks files that a front end edits."""

from collections.abc import Callable, Collection, Iterable
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from boxnet.annotations import Annotation, Shape, find_clicks, read_clicks, write_clicks
from boxnet.annotations.clicks import Name
from boxnet.annotations.clicks_file import explain
from boxnet.annotations.frames import clicks_by_frame
from boxnet.annotations.sections import with_sections
from boxnet.errors import BoxNetError
from boxnet.imaging import Image


class ClicksFile:
    """Loads and saves a clicks file, and replaces only the version of it that it has itself read or written.

    Until a time frame has a file of its own, it has the entries that the file of its whole ``series`` gives it.
    """

    def __init__(self, path: Path, image: Image, series: Path | None = None) -> None:
        self.path, self.size, self.depth, self.is_slide = path, image.size, image.depth, image.is_slide
        self.spacing, self._series = image.spacing, series
        self._blank = Annotation(size=self.size, complete=False, objects=())
        self._seen: tuple[int, ...] | None = None

    def load(self) -> Annotation:
        """The file's content, with completeness spelt out so that no later edit changes it by implication."""
        stamp = self._stamp()
        source = self._series if stamp is None else self.path
        annotation = read_clicks(source, self.size, self.depth) if source else self._blank
        self._seen = stamp
        if annotation.complete:
            return annotation
        implied = annotation if annotation.complete is False else with_sections(annotation, self.depth, self.spacing)
        done = [n for n in range(self.depth) if implied.is_complete(n, volume=self.depth > 1, slide=self.is_slide)]
        if self.depth > 1:
            return annotation.replace(complete=False, slices=done)
        return annotation.replace(complete=bool(done), slices=())

    def save(self, annotation: Annotation) -> None:
        """Write the file. An annotation that says nothing has none, like an image that was never opened."""
        if self.is_stale():
            raise BoxNetError(f"{self.path}: changed by another program, so not saved")
        try:
            if annotation == self._blank and not self._series:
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
    """A folder of clicks files, which need not exist yet. ``stems`` gives those of the images."""

    def __init__(self, folder: Path, stems: Callable[[], Collection[str]] = tuple) -> None:
        if folder.exists() and not folder.is_dir():
            raise BoxNetError(f"{folder}: is a file; name a folder for the clicks files")
        self.folder = folder.absolute()  # napari's console, or a plugin, may change the working folder
        self._stems = stems

    def paths(self) -> dict[str, Path]:
        """The files that there are, by the stem of their image."""
        return clicks_by_frame(find_clicks(self.folder), self._stems()) if self.folder.exists() else {}

    def open(self, image: Image) -> ClicksFile:
        """An image's file, however its name is spelt, or the one that it would get."""
        path = self.folder / f"{image.stem}.json"
        if image.frame is None:
            return ClicksFile(path if path.exists() else self.paths().get(image.stem, path), image)
        files = find_clicks(self.folder) if self.folder.exists() else {}
        own = files.pop(image.stem, path)
        return ClicksFile(own, image, clicks_by_frame(files, self._stems()).get(image.stem))


def class_name(name: str) -> str:
    """A name that a user gave, as a clicks file would hold it."""
    try:
        return TypeAdapter(Name).validate_python(name)
    except ValidationError as error:
        raise BoxNetError(f"{name[:40]!r} cannot be a class: {explain(error)[0]}") from None


def is_finished(annotation: Annotation, depth: int) -> bool:
    """Whether an annotation from ``ClicksFile.load`` is complete everywhere."""
    return bool(annotation.complete) or len(annotation.slices) == depth


def has_known_area(annotation: Annotation) -> bool:
    """Whether an annotation from ``ClicksFile.load`` is complete anywhere, so that it can teach background."""
    return bool(annotation.complete or annotation.slices or annotation.regions)
