"""The masks in a plain folder, or in the output of ``predict``, ``label`` or ``fit``."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.files import read_json
from boxnet.imaging import Image, Instances, Mask, MaskKind, check_grid, find_images, open_image, read_mask
from boxnet.imaging.masks import WHITES
from boxnet.imaging.names import format_of, visible


class MaskFolder:
    """Masks by stem. ``X`` and ``X/masks`` both stand for ``X/masks`` with its ``X/classes`` and ``X/labels.json``.

    Attributes:
        files: the mask of each stem.
        labels: the name of each class index, where ``labels.json`` gives them.
        unsplit: the stems that were read as one object in several pieces.
    """

    def __init__(self, path: Path, kind: MaskKind | None = None, *, split: bool = False) -> None:
        self.path, self.kind, self._split = path, kind, split
        masks = path / "masks" if (path / "masks").is_dir() else path
        self.files, masks = _find(masks), masks.absolute()
        root = masks.parent if masks.name in ("masks", "classes") else masks
        self.labels = _read_labels(root / "labels.json")
        self.unsplit: set[str] = set()
        self._classes = _find(root / "classes") if masks.name == "masks" and (root / "classes").is_dir() else {}
        if masks.name == "classes":
            self.kind = "classes"

    def kind_of(self, stem: str) -> MaskKind:
        """How a mask is read if nothing else decides."""
        return self.kind or ("classes" if open_image(self.files[stem]).is_volume else "ids")

    def has_classes(self, kind: MaskKind) -> bool:
        """Whether objects that are read as ``kind`` come with their classes."""
        return kind == "classes" or bool(self._classes)

    def read(self, stem: str, kind: MaskKind) -> tuple[Image, Instances]:
        """A mask file's header and its objects."""
        path = self.files[stem]
        if self._classes and stem not in self._classes:
            raise BoxNetError(f"{path}: the classes folder beside it has no file for this image")
        mask = read_mask(self._classes.get(stem, path), kind) if kind == "classes" else self._read_ids(stem)
        instances = mask.instances()
        if kind == "ids" and self._classes:
            classes = read_mask(self._classes[stem], "classes")
            check_grid(classes.image, mask.image)
            instances.classes[instances.ids] = classes.values
            instances.classes[0] = 0
        return mask.image, instances

    def _read_ids(self, stem: str) -> Mask:
        """In a folder that is known to hold ids, a lone id is one object, in pieces, unless asked to split."""
        mask = read_mask(self.files[stem], "ids")
        if not self._split and mask.values.max() > 1 and _count_ids(mask.image) == 1 and self._holds_ids:
            self.unsplit.add(stem)
            return replace(mask, values=mask.values.clip(max=1))
        return mask

    @cached_property
    def _holds_ids(self) -> bool:
        return bool(self._classes) or any(_count_ids(open_image(path)) > 1 for path in self.files.values())


def _find(path: Path) -> dict[str, Path]:
    """As ``find_images``, but a folder may be empty: every prediction is then missing."""
    return {} if path.is_dir() and not any(map(format_of, visible(path))) else find_images(path)


def _count_ids(image: Image) -> int:
    """How many values besides 0 a file holds, up to 2; or 0 for white, colours and JPEG, which are not ids as such."""
    values = image.read_labels()
    highest = values.max()
    if image.is_lossy or values.shape[3] > 1 or not highest:
        return 0
    return 2 if np.count_nonzero(values) > np.count_nonzero(values == highest) else int(highest not in WHITES)


def _read_labels(path: Path) -> dict[int, str]:
    content = read_json(path) if path.is_file() else {}
    if not isinstance(content, dict) or not all(
        key.isdecimal() and len(key) < 6 and isinstance(name, str) for key, name in content.items()
    ):
        raise BoxNetError(f'{path}: should name each class index, as in {{"0": "background", "1": "gland"}}')
    return {int(key): name for key, name in content.items() if int(key)}
