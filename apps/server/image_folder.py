"""The images that are served, and their clicks files."""

import hashlib
import logging
import os
import shutil
import tempfile
import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from fastapi import HTTPException

from boxnet.annotations import read_clicks
from boxnet.apps.server.client_grid import ClientGrid
from boxnet.apps.server.uploads import open_upload, scratch
from boxnet.apps.store import ClicksStore, has_known_area
from boxnet.errors import BoxNetError
from boxnet.files import atomic, write_text
from boxnet.imaging import Image, find_images, open_image
from boxnet.imaging.names import extension

logger = logging.getLogger(__name__)

_KEPT_COPIES = 8


class Summary(NamedTuple):
    """Of one clicks file: its classes, and whether any of the image is complete."""

    labels: frozenset[str] = frozenset()
    is_done: bool = False


class ImageFolder:
    """Finds images by their stem, and never by a path that a client made up. It changes no image.

    Attributes:
        replaced: the objects that a Submit has replaced or erased.
    """

    def __init__(self, images: Path, clicks: Path) -> None:
        self.images, self.clicks = images, ClicksStore(clicks, self.names)
        self.replaced = ClicksStore(clicks / ".replaced")
        self._summaries: dict[Path, tuple[int, Summary]] = {}
        self._copies: dict[str, tuple[tuple[int, bool], Path]] = {}

    def names(self) -> list[str]:
        return list(self._paths())

    def find(self, name: object) -> str:
        """The stem of the image that a client names by its stem or path."""
        name, paths = unicodedata.normalize("NFC", str(name)), self._paths()
        if found := name if name in paths else {str(path): stem for stem, path in paths.items()}.get(name):
            return found
        raise HTTPException(404, "no such image is served")

    def open(self, name: str) -> Image:
        path = self._paths()[name]
        return _opened(path, _stamp(path))

    def details(self, name: str) -> dict[str, Any]:
        """What a client is told of an image, besides its file."""
        return {}

    def summaries(self) -> dict[str, Summary]:
        """One for each image. A clicks file is read again only when it has changed."""
        files = self.clicks.paths()
        return {name: self._summary(name, files[name]) if name in files else Summary() for name in self.names()}

    def grid(self, image: Image) -> ClientGrid:
        return ClientGrid(image, right_handed=self._marker(image).exists())

    def hand_out(self, image: Image) -> None:
        """Note, in a way that outlasts the server, that clients now know ``image`` as a right-handed copy."""
        if ClientGrid(image, right_handed=True).is_reversed:
            write_text(self._marker(image), "")

    def file(self, name: str) -> Path:
        """The file for a client to load: the user's own, unless 3D Slicer would take it for other pixels."""
        grid = self.grid(image := self.open(name))
        stem = _unique_stem(image)
        if not grid.is_copy and stem == image.stem:
            return image.path
        key = _stamp(image.path), grid.is_reversed
        if name not in self._copies or self._copies[name][0] != key:
            if len(self._copies) >= _KEPT_COPIES:
                self._copies.pop(next(iter(self._copies)))[1].unlink(missing_ok=True)
            suffix = ".nrrd" if grid.is_copy else extension(image.path)
            target = Path(tempfile.mkdtemp(dir=scratch().name), stem.replace("/", "_") + suffix)
            self._copies[name] = key, grid.copy().move(target) if grid.is_copy else image.path.copy(target)
        return self._copies[name][1]

    def add(self, name: str, upload: Path) -> str:
        """Put an upload into the folder of images, and return its stem. An image already there is never replaced."""
        image, name = open_upload(upload), unicodedata.normalize("NFC", name)
        if not self.images.is_dir():
            raise BoxNetError(f"{self.images.name}: is not a folder, so no image can be added")
        if not name.isprintable() or name[:1] in ". " or set(name) & set("/\\:") or len(name.encode()) > 200:
            raise BoxNetError(f"{name[:80]!r} cannot be the name of an image")
        if twin := next((other for other in self.names() if other.casefold() == name.casefold()), None):
            old = self.open(twin)
            if old.size == image.size and old.read().shape == image.read().shape and (old.read() == image.read()).all():
                return twin
            raise BoxNetError(f"{name}: another image has this name; rename the new one")
        with atomic(self.images / (name + extension(upload))) as partial:
            shutil.copyfile(upload, partial)
        _listed.cache_clear()
        return name

    def _paths(self) -> dict[str, Path]:
        return _listed(self.images, _stamp(self.images))

    def _marker(self, image: Image) -> Path:
        return self.clicks.folder / ".right-handed" / image.stem

    def _summary(self, name: str, path: Path) -> Summary:
        stamp = _stamp(path)
        if self._summaries.get(path, (None,))[0] != stamp:
            try:
                found = read_clicks(path)
                if found.complete is None:  # then it depends on the kind of image
                    found = self.clicks.open(self.open(name)).load()
                labels = frozenset(shape.label for shape in found.objects)
                summary = Summary(labels, has_known_area(found))
            except BoxNetError as error:
                logger.warning("%s", error)
                summary = Summary()
            self._summaries[path] = stamp, summary
        return self._summaries[path][1]


def _unique_stem(image: Image) -> str:
    """3D Slicer stacks the 2D files whose names differ only in a number, in its downloads too. Letters prevent it."""
    if image.is_volume or image.is_slide or not any(map(str.isdigit, image.stem)):
        return image.stem
    letters = "".join(chr(ord("a") + byte % 26) for byte in hashlib.sha256(os.fsencode(image.stem)).digest()[:6])
    return f"{image.stem[:50]}-{letters}"


def _stamp(path: Path) -> int:
    return path.stat().st_mtime_ns if path.exists() else 0


@lru_cache(1)
def _listed(images: Path, stamp: int) -> dict[str, Path]:
    is_empty = images.is_dir() and not any(images.iterdir())  # clients can fill it
    return {} if is_empty else find_images(images)


@lru_cache(2)
def _opened(path: Path, stamp: int) -> Image:
    return open_image(path)
