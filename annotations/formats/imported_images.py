"""Which image an annotation belongs to."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from boxnet.annotations.clicks import label_key, tidy_label
from boxnet.annotations.formats.drawing import Drawing
from boxnet.errors import BoxNetError
from boxnet.imaging import open_image, stem


class Album:
    """The images on offer, and a ``Drawing`` for each that a source names.

    Attributes:
        notes: a line for everything that was passed over and is no single shape.
        stand_in: the image for files that name none; set where there is only one to choose.
    """

    def __init__(self, images: Mapping[str, Path], region_labels: Collection[str] = ()) -> None:
        self.images = images
        self.drawings: dict[str, Drawing] = {}
        self.notes: list[str] = []
        self.stand_in: str | None = None
        self._region_labels = {label_key(tidy_label(label)) for label in region_labels}
        self._named: dict[tuple[str, str], PureWindowsPath] = {}
        self._loosely: dict[str, list[str]] = defaultdict(list)
        for name in images:
            self._loosely[_loose(name)].append(name)

    def match(self, name: str) -> str | None:
        """The stem of the image that a tool calls ``name``: a path from any system, with or without extension."""
        base = unicodedata.normalize("NFC", PureWindowsPath(name.strip()).name)
        stems = [base, stem(Path(base))] if base else []
        exact = [each for each in stems if each in self.images]
        loose = [found[0] for each in stems if len(found := self._loosely.get(_loose(each), [])) == 1]
        return next(iter(exact + loose), None)

    def open(self, source: Path, name: str, *others: str, size: tuple[Any, Any] = (None, None)) -> Drawing | None:
        """The drawing for the first of the names that is an image here, or None with a note that says why not.

        ``size`` is the width and height that the source states, if it does.
        """
        name = next(filter(self.match, [name, *others]), name)
        if (found := self.match(name)) is None:
            self.notes.append(f"{source}: no image is named {PureWindowsPath(name).name!r}; left out")
            return None
        self._claim(source, found, PureWindowsPath(name.strip()))
        drawing = self.drawings.get(found) or Drawing(open_image(self.images[found]), self._region_labels)
        stated = tuple(round(float(length or 0)) for length in size)
        if all(stated) and stated != drawing.image.size:
            sizes = "{}×{} pixels, but that image has {}×{}".format(*stated, *drawing.image.size)
            self.notes.append(f"{source}: made for a {found!r} of {sizes}; left out")
            return None
        drawing.source = str(source)
        return self.drawings.setdefault(found, drawing)

    def open_beside(self, source: Path, *others: str, size: tuple[Any, Any] = (None, None)) -> Drawing | None:
        """``open``, for a format with one file an image, which is named after that image."""
        return self.open(source, own_name(source), *others, *filter(None, [self.stand_in]), size=size)

    def _claim(self, source: Path, found: str, name: PureWindowsPath) -> None:
        """Refuse to lay the shapes of, say, train/1.png and val/1.png on one image."""
        other = self._named.setdefault((source.suffix.lower(), found), name)
        if other.parent != name.parent and other.parent.parts and name.parent.parts:
            raise BoxNetError(f"{source}: {other.as_posix()} and {name.as_posix()} would both be the image {found!r}")


def own_name(source: Path) -> str:
    """The path of an annotation file, less its extension."""
    return re.sub(r"(\.mrk)?\.\w+$", "", str(source), flags=re.IGNORECASE)


def _loose(name: str) -> str:
    """A name without what web servers and other file systems change: letter case, spaces and punctuation."""
    return re.sub(r"[^-\w.]", "", name.replace(" ", "_")).casefold()
