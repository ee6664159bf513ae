"""From the unit of a table's coordinates to pixels."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging import Image
from boxnet.imaging.geometry import millimetres
from boxnet.imaging.names import format_of

PIXELS = ("px", "pixel", "pixels")
_SHARES = {"fraction": 1, "%": 100}


def pixel_size(path: Path, unit: str, image: Image) -> np.ndarray:
    """The width and height of a pixel, in a unit that is measured from the image's top-left corner."""
    if unit in PIXELS:
        return np.ones(2)
    if unit in _SHARES:
        return _SHARES[unit] / np.array(image.size)
    if np.isnan(millimetres(unit)):
        raise BoxNetError(f"{path}: its unit {unit!r} is not known; pass --unit px, mm, um or fraction")
    if not image.spacing:
        raise BoxNetError(f"{path}: is in {unit}, but {image.path.name} states no pixel size; pass --spacing")
    return np.array(image.spacing[:2]) / millimetres(unit)


def fitting_calibration(path: Path, boxes: np.ndarray, decimals: int, image: Image) -> tuple[np.ndarray, np.ndarray]:
    """The pixel size and origin with which ImageJ measured boxes, given as (left, top), (width, height).

    Its table states no unit. But its boxes lie on pixel edges and within the image, which shows the calibration.
    """
    for size, origin in imagej_calibrations(image):
        pixels = boxes / size + [origin, (0, 0)]
        whole = np.abs(pixels - pixels.round()) <= 0.5 * 10.0**-decimals / size + 0.01 + 1e-5 * np.abs(pixels)
        if whole.all() and (pixels.sum(1) <= np.array(image.size) + 0.5).all():
            return size, origin
    raise BoxNetError(
        f"{path}: ImageJ measured it in a unit that {image.path.name} does not state; "
        "pass --unit px, or --unit um or mm with --spacing"
    )


def imagej_calibrations(image: Image) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Each pixel size and origin that ImageJ may have had for an image, the likeliest first."""
    corner, printed = np.zeros(2), None
    if format_of(image.path) == "tiff":
        import tifffile

        with tifffile.TiffFile(image.path) as file:
            resolution, stated = np.array(file.pages.first.resolution, dtype=float), file.imagej_metadata or {}
        if "unit" in stated:
            yield 1 / resolution, np.array([stated.get("xorigin", 0), stated.get("yorigin", 0)], dtype=float)
        printed = 1 / resolution
    if image.spacing:
        yield from ((np.array(image.spacing[:2]) / millimetres(unit), corner) for unit in ("mm", "um"))
    yield np.ones(2), corner
    if printed is not None:  # inches or centimetres
        yield printed, corner
