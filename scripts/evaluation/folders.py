"""The masks in a plain folder or a datalist, or in the output of ``predict``, ``label`` or ``fit``."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from boxnet.errors import BoxNetError
from boxnet.imaging import Image, Instances, Mask, MaskKind, MaskSet, find_images, find_masks, pair
from boxnet.imaging.folders import holds_images
from boxnet.imaging.mask_conventions import Legend
from boxnet.imaging.reader import open_header


class MaskFolder:
    """Masks by stem. ``X`` and ``X/masks`` both stand for ``X/masks`` with its ``X/classes`` and ``X/labels.json``.

    Attributes:
        files: the mask of each stem.
        labels: the name of each class index, where ``labels.json`` or Slicer's segments give them.
        unsplit: the stems that were read as one object in several pieces.
    """

    def __init__(
        self, path: Path, kind: MaskKind | None = None, *, split: bool = False, images: Mapping[str, Path] | None = None
    ) -> None:
        """``images`` are those on which a DICOM SEG or an RTSTRUCT is drawn."""
        self.path, self.kind, self._split = path, kind, split
        masks = path / "masks" if (path / "masks").is_dir() else path
        name, classes = masks.absolute().name, masks.absolute().parent / "classes"
        legend = Legend.of(masks)
        self.files = _find(masks, is_own=legend.is_own, images=images)
        self._classes = _find(classes, is_own=legend.is_own) if name == "masks" and classes.is_dir() else {}
        self._masks, self._class_masks = MaskSet(self.files.values()), MaskSet(self._classes.values(), "classes")
        self.labels = legend.labels or self._masks.segment_names
        self.unsplit: set[str] = set()
        if name == "classes":
            self.kind = "classes"

    def name_after(self, stems: Collection[str]) -> None:
        """Know each mask by its partner among ``stems``, where their names differ by another tool's ending."""
        partners = {own: stem for stem, own in pair(stems, self.files).items()}
        self.files = {partners.get(own, own): path for own, path in self.files.items()}
        self._classes = {partners.get(own, own): path for own, path in self._classes.items()}

    def kind_of(self, stem: str) -> MaskKind:
        """How a mask is read if nothing else decides."""
        image = open_header(self.files[stem])
        return self.kind or ("classes" if self._classes and image.is_volume else self._masks.kind_of(image))

    def has_classes(self, kind: MaskKind) -> bool:
        """Whether objects that are read as ``kind`` come with their classes."""
        return kind == "classes" or bool(self._classes)

    def class_file(self, stem: str) -> Path | None:
        """The file that gives the classes of a mask's objects, if the masks come with such."""
        if self._classes and stem not in self._classes:
            raise BoxNetError(f"{self.files[stem]}: the classes folder beside it has no file for this image")
        return self._classes.get(stem)

    def read(self, stem: str, kind: MaskKind, on: Image | None = None) -> tuple[Mask, Instances]:
        """A mask and its objects, on the grid of the image ``on`` if given."""
        path, classes = self.files[stem], self.class_file(stem)
        if kind == "ids":
            mask = self._read_ids(stem, on)
        elif classes:
            mask = self._class_masks.read(classes, on=on)
        else:
            mask = self._masks.read(path, kind, on=on)
        instances = mask.instances()
        if kind == "ids" and classes:
            instances.classes[instances.ids] = self._class_masks.read(classes, on=on or mask.image).values
            instances.classes[0] = 0
        return mask, instances

    def _read_ids(self, stem: str, on: Image | None) -> Mask:
        """In a folder that is known to hold ids, a lone id is one object, in pieces, unless asked to split."""
        mask = self._masks.read(self.files[stem], "ids", on=on)
        if not self._split and mask.values.max() > 1 and mask.stored_ids == 1 and self._holds_ids:
            self.unsplit.add(stem)
            return replace(mask, values=mask.values.clip(max=1))
        return mask

    @cached_property
    def _holds_ids(self) -> bool:
        return bool(self._classes) or any(self._masks.read(path, "ids").stored_ids > 1 for path in self.files.values())


def _find(path: Path, *, is_own: bool, images: Mapping[str, Path] | None = None) -> dict[str, Path]:
    """The masks by stem. A folder may be empty: every prediction is then missing."""
    if path.is_dir() and not holds_images(path):
        return {}
    return find_images(path) if is_own else find_masks(path, images)
