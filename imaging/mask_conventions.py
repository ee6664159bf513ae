"""What a mask's numbers stand for: as a file beside it states, or else as their layout shows."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Self

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.files import read_json
from boxnet.imaging.datalists import dataset_of

type MaskKind = Literal["ids", "classes"]

WHITES = (255, 65535)
_VOID_NAMES = ("ignore", "void", "unlabeled", "unlabelled")
_BORDER_SHARE = 0.8  # of the image's border that a background holds
_ONE_PIECE = 0.9  # of a value's pixels that its largest piece holds, if it is one thing


@dataclass(frozen=True)
class Legend:
    """What a ``labels.json`` or ``dataset.json`` says of the masks in a folder.

    Attributes:
        labels: the name of each class number, from ``labels.json``.
        named: every value that the file explains.
        background: its value, if stated.
        void: the values that mark unknown pixels.
        kind: "ids" or "classes", if that follows.
        is_own: whether BoxNet wrote the masks, so that nothing needs to be inferred.
        names: as ``labels``, from either file.
    """

    labels: dict[int, str] = field(default_factory=dict)
    named: frozenset[int] = frozenset()
    background: int | None = None
    void: tuple[int, ...] = ()
    kind: MaskKind | None = None
    is_own: bool = False
    names: dict[int, str] = field(default_factory=dict)

    @classmethod
    def of(cls, folder: Path) -> Self:
        folder = folder.absolute()
        root = (
            folder.parent if folder.name in ("masks", "classes") and not (folder / "labels.json").exists() else folder
        )
        is_output = root != folder and (root / "classes").is_dir() and (root / "masks").is_dir()
        names = _read_labels(root / "labels.json", strict=is_output or root == folder)
        if names and is_output:
            labels = {number: name for number, name in names.items() if number and name}
            kind: MaskKind = "ids" if folder.name == "masks" else "classes"
            return cls(labels, background=0, kind=kind, is_own=True, names=labels)
        listed = _dataset_labels(folder)
        every = {number: name.strip("_").casefold() for number, name in (listed | names).items()}
        background = min((number for number, name in every.items() if name == "background"), default=None)
        void = tuple(number for number, name in every.items() if number and name in _VOID_NAMES)
        classes = {n: name for n, name in (listed | names).items() if name and n not in (0, background, *void)}
        labels = {number: name for number, name in classes.items() if number in names}
        return cls(labels, frozenset(every), background, void, "classes" if listed else None, names=classes)


def pieces(values: np.ndarray) -> np.ndarray:
    """Number the pieces of equal value that touch at a side or a corner."""
    from skimage.measure import label

    return label(values).astype(np.int32)


def may_be_background(values: np.ndarray, value: int) -> bool:
    """Whether ``value`` could stand in for 0: the mask has no 0, or is black and white."""
    own = values == value
    return bool(own.any() and (values.all() or (value in WHITES and not values[~own].any())))


def surrounding_value(values: np.ndarray) -> int | None:
    """The value that runs round the border of the slices in one piece, as a background does. None if there is none."""
    border = np.concatenate([values[:, [0, -1]].ravel(), values[:, :, [0, -1]].ravel()])
    value = int(np.median(border))
    if np.mean(border == value) < _BORDER_SHARE or (value and (values == value).all()):
        return None
    return value if not value or (may_be_background(values, value) and _is_one_piece(values == value)) else None


def void_value(values: np.ndarray, *, as_classes: bool) -> int | None:
    """White beside a few small numbers, unless it is shaped like one more object among ids."""
    white = int(values.max())
    if white not in WHITES:
        return None
    counts = np.bincount(values.ravel().astype(np.intp, copy=False))
    others = np.flatnonzero(counts[1:white]) + 1
    if not len(others) or others[-1] > min(max(32, 4 * len(others)), 0.8 * white):
        return None
    if as_classes or counts[white] > 4 * counts[others].max():
        return white
    return None if _is_one_piece(values == white) and _is_solid(values == white) else white


def like_objects(values: np.ndarray, least: int, spread: float) -> int:
    """How many values there are, if ``least`` or more, each one piece, and most within a factor of ``spread``; or 0."""
    sizes = np.unique(values[values > 0], return_counts=True)[1]
    if len(sizes) < least or np.percentile(sizes, 80) > spread * np.percentile(sizes, 20):
        return 0
    parts = np.bincount(pieces(values).ravel())[1:]
    return len(sizes) if np.count_nonzero(parts > 0.1 * np.median(sizes)) <= 1.2 * len(sizes) else 0


def touch(values: np.ndarray) -> bool:
    """Whether any two values besides 0 meet."""
    return bool(pieces(values > 0).max() < pieces(values).max())


def _is_one_piece(where: np.ndarray) -> bool:
    sizes = np.bincount(pieces(where).ravel())[1:]
    return bool(sizes.max() >= _ONE_PIECE * sizes.sum())


def _is_solid(where: np.ndarray) -> bool:
    """Whether the largest cross-section fills most of its convex hull, unlike a rim or a frame."""
    from skimage.morphology import convex_hull_image

    plane = where[where.sum(axis=(1, 2)).argmax()]
    return bool(plane.sum() > 0.7 * convex_hull_image(plane).sum())


def _read_labels(path: Path, *, strict: bool) -> dict[int, str]:
    """Unless ``strict``, a file of another form is taken to be another tool's, and says nothing."""
    content = read_json(path) if path.is_file() else {}
    if not isinstance(content, dict) or not all(
        key.isdecimal() and len(key) < 6 and isinstance(name, str) for key, name in content.items()
    ):
        if not strict:
            return {}
        raise BoxNetError(f'{path}: should name each class index, as in {{"0": "background", "1": "gland"}}')
    return {int(key): name for key, name in content.items()}


def _dataset_labels(folder: Path) -> dict[int, str]:
    """The Decathlon lists names by number, and nnU-Net numbers by name. Its regions, which are lists, name no value."""
    listed = dataset_of(folder / "mask").get("labels")
    pairs = [(str(key), str(value)) for key, value in listed.items()] if isinstance(listed, dict) else []
    return {int(a): b for both in pairs for a, b in (both, both[::-1]) if a.isdecimal()}
