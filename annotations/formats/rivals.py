"""Several sources that name one image. They may add to each other, or mean different images of the same name."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from itertools import combinations
from pathlib import Path, PurePath

from boxnet.annotations.formats.drawing import Drawing
from boxnet.errors import BoxNetError

_SPLIT = r"(train|val|test)(?:ing|id|idation)?\d*"
_ONE_SHAPE_A_FILE = (".mrk.json", ".roi")


@dataclass(frozen=True)
class Listing:
    """One source's mention of an image.

    Attributes:
        folder: in which the source says that the image lies.
        copy: what tells it from the source's other images of that name.
    """

    source: Path
    folder: PurePath
    copy: str
    name: str = field(compare=False)

    def __str__(self) -> str:
        return str(self.source) if self.name in self.source.as_posix() else f"{self.name} in {self.source}"

    def split(self, stem: str) -> str | None:
        """Which of train, val and test it belongs to, if its names say."""
        own = re.search(rf"(?<![a-z]){_SPLIT}(?![a-z])", self.source.stem.casefold().replace(stem.casefold(), ""))
        return _split_of(self.folder) or (own[1] if own else _split_of(self.source.absolute().parent))


def combine(listed: Mapping[Listing, Drawing], notes: list[str], *, merge: bool = False) -> Drawing:
    """One drawing from all that belong to the image. Raises where it is unclear which do."""
    for drawing in listed.values():
        drawing.join_points()
    if len(listed) > 1 and not merge:
        listed = _of_own_split(listed, notes)
        _refuse_rivals(listed)
    first, *others = listed.values()
    for other in others:
        first.absorb(other)
    return first


def _split_of(folder: PurePath) -> str | None:
    nearest = (re.fullmatch(rf"(?:images?[-_ ])?{_SPLIT}", part.casefold()) for part in folder.parts[:-3:-1])
    return next((found[1] for found in nearest if found), None)


def _of_own_split(listed: Mapping[Listing, Drawing], notes: list[str]) -> Mapping[Listing, Drawing]:
    """For train/1.png, leave out the 1.png of the validation set."""
    image = next(iter(listed.values())).image
    own, splits = _split_of(image.path.absolute().parent), {each: each.split(image.stem) for each in listed}
    if own is None or own not in splits.values():
        return listed
    foreign = [each for each, split in splits.items() if split not in (own, None)]
    notes += [f"{each}: is of the {splits[each]} set, and {image.path} of the {own} set; left out" for each in foreign]
    return {each: drawing for each, drawing in listed.items() if each not in foreign}


def _refuse_rivals(listed: Mapping[Listing, Drawing]) -> None:
    whole = [each for each in listed if not each.source.name.lower().endswith(_ONE_SHAPE_A_FILE)]
    in_one_folder = {each.source.parent: each for each in listed if each not in whole}
    for one, other in combinations([*whole, *in_one_folder.values()], 2):
        stem, shapes = listed[one].image.stem, [set(listed[each].shapes()) for each in (one, other)]
        if one.source.suffix.lower() != other.source.suffix.lower() or shapes[0] == shapes[1]:
            continue
        splits = {one.split(stem), other.split(stem)} - {None}
        folders = {one.folder, other.folder} if one.folder.parts and other.folder.parts else set()
        classes = [{(shape.label, shape.slice) for shape in each} for each in shapes]
        same_class = one in whole and other in whole and classes[0] & classes[1]
        two_copies = one.copy != other.copy and (one.source == other.source or one.source.suffix.lower() == ".txt")
        if len(splits) > 1 or len(folders) > 1 or same_class or two_copies:
            raise BoxNetError(
                f"{one} and {other} would both be the image {stem!r}, with different shapes. "
                "Import only the one that is meant, or pass --merge if both are of this image"
            )
