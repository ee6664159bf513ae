"""Reading masks as they come."""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Literal

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging.colours import is_grey
from boxnet.imaging.image import Image
from boxnet.imaging.instances import Instances
from boxnet.imaging.names import format_of, visible
from boxnet.imaging.reader import open_image

type MaskKind = Literal["ids", "classes"]

WHITES = (255, 65535)
_MAX_KEPT_ID = 2**22  # tables are indexed by id, so larger ids are renumbered


@dataclass(frozen=True, eq=False)
class Mask:
    """A mask file: its (slices, rows, columns) ``values`` are object ids or class indices, as ``kind`` says."""

    values: np.ndarray
    kind: MaskKind
    image: Image

    def instances(self) -> Instances:
        """The objects: each id, in class 1, or each connected piece of a class."""
        if self.kind == "ids":
            ids = self.values
            classes = np.ones(int(ids.max()) + 1, np.int32)
        else:
            ids = _pieces(self.values)
            classes = np.zeros(int(ids.max()) + 1, np.int32)
            classes[ids] = self.values
        classes[0] = 0
        return Instances(ids, classes, np.ones(len(classes), np.float32))


def read_mask(path: Path, kind: MaskKind | None = None) -> Mask:
    """Read a mask. Unless ``kind`` says otherwise, a 2D mask holds ids and a volume holds classes.

    A mask of ids with only one value besides 0 is split into connected objects. As classes, 0/255 means 0/1.
    """
    if kind not in (None, "ids", "classes"):
        raise BoxNetError(f"a mask's kind is ids or classes, not {kind!r}")
    image = open_image(path)
    kind = kind or ("classes" if image.is_volume else "ids")
    values = _numbers(image, kind)
    highest = int(values.max())
    two_valued = np.count_nonzero(values) == np.count_nonzero(values == highest)
    if kind == "ids" and two_valued:
        values = _pieces(values)
    elif two_valued and highest in WHITES:
        values = values > 0
    elif kind == "classes" and highest >= 2**16:
        raise BoxNetError(f"{path}: {highest} is too large for a class; if these are ids, give --mask-kind ids")
    elif highest > _MAX_KEPT_ID:
        values = np.searchsorted(np.union1d(values, np.zeros(1, values.dtype)), values)
    return Mask(np.ascontiguousarray(values, np.int32), kind, image)


def _numbers(image: Image, kind: MaskKind) -> np.ndarray:
    """One whole number a pixel, with 0 for background."""
    pixels = image.read_labels()
    if image.is_lossy:
        return _sharpened(image, pixels.max(axis=3))
    if not is_grey(pixels):
        colours = _colour_codes(image, pixels)
        listed = np.union1d(colours, [0]) if kind == "ids" else _folder_colours(image.path.parent, colours)
        return np.searchsorted(listed, colours)
    values = pixels[..., 0]
    if values.min() < 0:
        raise BoxNetError(f"{image.path}: holds negative values, so it is not a mask")
    if values.dtype.kind == "f":
        if np.abs(values - values.round()).max() > 0.01:
            raise BoxNetError(f"{image.path}: holds fractions, so it is not a mask; threshold it first")
        return values.round()
    return _sharpened(image, values) if _has_soft_edges(values) else values


def _pieces(values: np.ndarray) -> np.ndarray:
    """Number the pieces of equal value that touch at a side or a corner."""
    from skimage.measure import label

    return label(values.astype(np.int64) if values.dtype.kind == "f" else values).astype(np.int32)


def _has_soft_edges(values: np.ndarray) -> bool:
    """Whether this is black and white with smoothed edges: several greys, but only white covers an area."""
    if values.dtype != np.uint8 or values.max() != 255:
        return False
    if np.count_nonzero(np.bincount(values.ravel())[1:255]) <= 4:
        return False
    return _has_patch(values == 255, values) and not _has_patch((values > 0) & (values < 255), values)


def _has_patch(where: np.ndarray, values: np.ndarray) -> bool:
    """Whether 3 × 3 pixels of one value lie anywhere in ``where``."""
    rows, columns = values.shape[1:]
    patch = where[:, 1:-1, 1:-1].copy()
    for top, left in np.ndindex(3, 3):
        patch &= values[:, top : rows - 2 + top, left : columns - 2 + left] == values[:, 1:-1, 1:-1]
    return bool(patch.any())


def _sharpened(image: Image, values: np.ndarray) -> np.ndarray:
    """A two-valued mask from one that JPEG or smoothing has blurred."""
    if not values.any():
        return values
    level = float(np.median(values[values > values.max() / 2]))
    between = (values > 0.25 * level) & (values < 0.75 * level)
    has_third_value = _has_patch(between, between) and between.sum() > 0.1 * (values > 0.25 * level).sum()
    if image.is_lossy and (level < 32 or has_third_value):
        raise BoxNetError(f"{image.path}: JPEG has blurred its values, and they are not just two; save masks as PNG")
    return values > level / 2


def _colour_codes(image: Image, pixels: np.ndarray) -> np.ndarray:
    """A number for each colour, rising from red through green to blue, and 0 for the background.

    The background is black; in a mask with no black, it is the commonest colour.
    """
    if pixels.shape[3] != 3 or pixels.dtype != np.uint8:
        raise BoxNetError(f"{image.path}: has {pixels.shape[3]} channels of {pixels.dtype}; a mask has one, or is RGB")
    codes = pixels.astype(np.int32) @ np.array([1, 2**8, 2**16], np.int32)
    if codes.all():
        colours, counts = np.unique(codes, return_counts=True)
        codes[codes == colours[counts.argmax()]] = 0
    return codes


def _folder_colours(folder: Path, own: np.ndarray) -> np.ndarray:
    """The colours of all masks in a folder, so that a colour is the same class in each of them."""
    paths = [path for path in visible(folder) if path.is_file() and format_of(path) in ("picture", "tiff")]
    return np.union1d(_colours_of(tuple((path, path.stat().st_mtime_ns) for path in paths)), own)


@lru_cache(maxsize=8)
def _colours_of(files: tuple[tuple[Path, int], ...]) -> np.ndarray:
    colours = np.zeros(1, np.int32)
    for path, _ in files:
        image = open_image(path)
        if not image.is_lossy and not is_grey(pixels := image.read_labels()):
            colours = np.union1d(colours, _colour_codes(image, pixels))
        if len(colours) > 256:
            raise BoxNetError(f"{path.parent}: its masks have over 255 colours, too many for classes")
    return colours
