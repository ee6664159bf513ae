"""One whole number for each pixel of a mask, however the file stores it: as greys, colours, channels or layers."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging.colours import is_grey
from boxnet.imaging.folders import images_of
from boxnet.imaging.image import Image
from boxnet.imaging.names import format_of, stem
from boxnet.imaging.pairing import masks_among
from boxnet.imaging.parts import top_folder
from boxnet.imaging.reader import open_header, parts_of
from boxnet.imaging.survey import nested_files


def mask_numbers(image: Image, *, as_classes: bool = False, segments: Mapping[str, int] | None = None) -> np.ndarray:
    """The (slices, rows, columns) numbers.

    Args:
        image: the mask file.
        as_classes: whether a colour must have the same number in every mask of the folder.
        segments: the number of each segment, by its name in lower case. A DICOM one with none is left out.
    """
    pixels = image.read_labels()
    if image.is_lossy:
        return _sharpened(image, pixels.max(axis=3))
    if image.is_dicom_mask:
        numbers = np.arange(256, dtype=np.int32)
        for name, _, value in image.segments if segments else ():
            numbers[value] = (segments or {}).get(name.casefold(), 0)
        is_same = all(numbers[value] == value for *_, value in image.segments)
        return pixels[..., 0] if is_same else numbers[pixels[..., 0]]
    if image.segments and (segments or image.channels > 1):
        numbered = [
            (segments[name.casefold()] if segments else number, pixels[..., layer] == value)
            for number, (name, layer, value) in enumerate(image.segments, 1)
            if 0 <= layer < image.channels
        ]
        return _flattened(numbered, pixels.shape[:3])
    if is_one_hot(image, pixels):
        layers = np.moveaxis(pixels > 0, 3, 0)
        first = 0 if np.array_equal(layers[0], ~layers[1:].any(axis=0)) else 1  # the background may have a channel
        return _flattened(enumerate(layers, first), pixels.shape[:3])
    if not is_grey(pixels):
        colours = _colour_codes(image, pixels)
        listed = _folder_colours(top_folder(image.path), colours) if as_classes else np.union1d(colours, [0])
        return np.searchsorted(listed, colours)
    values = pixels[..., 0]
    if values.min() < 0:
        raise BoxNetError(f"{image.path}: holds negative values, so it is not a mask")
    if values.dtype.kind == "f":
        if np.abs(values - values.round()).max() > 0.01:
            raise BoxNetError(f"{image.path}: holds fractions, so it is not a mask; threshold it first")
        return values.round().astype(np.int64 if values.max() >= 2**31 else np.int32)
    return _sharpened(image, values) if _has_soft_edges(values) else values


def is_one_hot(image: Image, pixels: np.ndarray) -> bool:
    """Whether each channel marks a class of its own. In a colour picture, full red and green are yellow."""
    highest = pixels.max()
    if pixels.shape[3] == 1 or highest not in (1, 255) or (highest == 255 and image.is_colour) or is_grey(pixels):
        return False
    if not ((pixels == 0) | (pixels == highest)).all():
        return False
    if image.time_doubt and np.count_nonzero(pixels, axis=3).max() > 1:
        raise BoxNetError(f"{image.path}: {image.time_doubt}; `find_masks` lists its frames")
    return True


def _flattened(layers: Iterable[tuple[int, np.ndarray]], shape: tuple[int, ...]) -> np.ndarray:
    """Numbered layers as one. Where they overlap, the smaller lies on top, as a tumour does on its organ."""
    values = np.zeros(shape, np.int32)
    for number, layer in sorted(layers, key=lambda item: -np.count_nonzero(item[1])):
        values[layer] = number
    return values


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
    return (values > level / 2) * np.uint8(255)


def _colour_codes(image: Image, pixels: np.ndarray) -> np.ndarray:
    """A number for each colour, rising from red through green to blue, and 0 for the background.

    The background is black; in a mask with no black, it is the commonest colour.
    """
    if pixels.shape[3] != 3 or pixels.dtype != np.uint8:
        raise BoxNetError(
            f"{image.path}: has {pixels.shape[3]} channels of {pixels.dtype}; a mask has one, is RGB or is one-hot"
        )
    codes = pixels.astype(np.int32) @ np.array([1, 2**8, 2**16], np.int32)
    if codes.all():
        colours, counts = np.unique(codes, return_counts=True)
        codes[codes == colours[counts.argmax()]] = 0
    return codes


def _folder_colours(folder: Path, own: np.ndarray) -> np.ndarray:
    """The colours of all masks in a folder, so that a colour is the same class in each of them."""
    masks = (pair for pair in nested_files(folder) if pair[1].is_file() and format_of(pair[1]) not in (None, "dicom"))
    files = {prefix + stem(path): path for prefix, path in masks}
    paths = [files[name] for name in masks_among(files)]
    return np.union1d(_colours_of(tuple((path, path.stat().st_mtime_ns) for path in paths)), own)


@lru_cache(maxsize=8)
def _colours_of(files: tuple[tuple[Path, int], ...]) -> np.ndarray:
    colours = np.zeros(1, np.int32)
    for _, path in (image for file, _ in files for image in images_of(file, parts_of(file, time_is_channels=True))):
        image = open_header(path)
        if image.channels > 1 and not image.is_lossy and not is_grey(pixels := image.read_labels()):
            colours = np.union1d(colours, _colour_codes(image, pixels))
        if len(colours) > 256:
            raise BoxNetError(f"{path.parent}: its masks have over 255 colours, too many for classes")
    return colours
