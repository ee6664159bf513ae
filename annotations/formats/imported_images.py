"""The images of one import, and what each source draws on them."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from boxnet.annotations.clicks import label_key, tidy_label
from boxnet.annotations.formats.drawing import Drawing
from boxnet.annotations.formats.image_names import ImageNames, original, own_name
from boxnet.annotations.formats.rivals import Listing, combine
from boxnet.imaging import Image, open_image


class ImportedImages:
    """Hands a reader a ``Drawing`` for each image that its file names.

    Attributes:
        notes: a line for everything that was passed over or decided, and is no single shape.
        left_out: how many there were of each kind of content that a clicks file has no place for.
        stand_in: the image for files that name none; set where there is only one to choose.
    """

    def __init__(
        self, paths: Mapping[str, Path], region_labels: Collection[str] = (), spacing: tuple[float, ...] | None = None
    ) -> None:
        self.paths, self.match = paths, ImageNames(paths).match
        self.notes: list[str] = []
        self.left_out = Counter[str]()
        self.stand_in: str | None = None
        self._spacing = spacing
        self._region_labels = {label_key(tidy_label(label)) for label in region_labels}
        self._images: dict[str, Image] = {}
        self._drawings: dict[str, dict[Listing, Drawing]] = defaultdict(dict)

    def open(
        self, source: Path, name: str, *others: str, size: tuple[Any, Any] = (None, None), number: str = ""
    ) -> Drawing | None:
        """The drawing for the first of the names that is an image here, or None with a note that says why not.

        ``size`` is the width and height that the source states, and ``number`` its id for the image, if it has them.
        """
        stated = PureWindowsPath(next(filter(self.match, [name, *others]), name).strip())
        if (found := self.match(str(stated))) is None:
            self.notes.append(f"{source}: no image is named {stated.name!r}; left out")
            return None
        if found not in self._images:
            self._images[found] = open_image(self.paths[found], self._spacing)
        image = self._images[found]
        lengths = tuple(round(float(length or 0)) for length in size)
        if all(lengths) and lengths != image.size:
            sizes = "{}×{} pixels, but that image has {}×{}".format(*lengths, *image.size)
            self.notes.append(f"{source}: made for a {found!r} of {sizes}; left out")
            return None
        copy = stated.name if original(stated.name) != stated.name else ""
        listing = Listing(source, stated.parent, copy or number, stated.as_posix())
        return self._drawings[found].setdefault(listing, Drawing(image, self._region_labels, str(source)))

    def open_beside(self, source: Path, *others: str, size: tuple[Any, Any] = (None, None)) -> Drawing | None:
        """``open``, for a format with one file an image, which is named after that image."""
        return self.open(source, own_name(source), *others, *filter(None, [self.stand_in]), size=size)

    def drawings(self, *, merge: bool = False) -> dict[str, Drawing]:
        """One drawing for each annotated image. ``merge`` joins even those that may be of different images."""
        return {stem: combine(listed, self.notes, merge=merge) for stem, listed in self._drawings.items()}
