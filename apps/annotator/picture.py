"""An image as napari layers."""

from itertools import cycle, islice
from math import ceil, log2
from typing import Any

import dask.array
import numpy as np
from napari import Viewer
from napari.layers import Layer

from boxnet.apps.slice_plane import Z
from boxnet.imaging import Image, axis_codes

TILE = 1024
LARGEST_TEXTURE = 8192  # napari thins out an image that the graphics card cannot hold, so those get a pyramid too
_COLOURS = ("red", "green", "blue", "cyan", "magenta", "yellow")


class Level:
    """An image at ``1 / step`` of its size, as an array of (slices, rows, columns, channels) read a tile at a time."""

    ndim = 4

    def __init__(self, image: Image, step: int) -> None:
        self._image, self.dtype = image, image.dtype
        self.shape = image.depth, ceil(image.height / step), ceil(image.width / step), image.channels

    def __getitem__(self, tile: tuple[slice, ...]) -> np.ndarray:
        depth, rows, columns, _ = tile
        scale = np.divide(self._image.size, self.shape[2:0:-1])
        start, stop = np.array([[columns.start, rows.start], [columns.stop, rows.stop]])
        near, far = (start * scale).round(), (stop * scale).round()
        return self._image.read_window(*near, *(far - near), index=depth.start, size=tuple(stop - start))[None]


def pyramid(image: Image) -> list[Any]:
    """Lazy arrays of the image, each half the size of the one before, down to a single tile."""
    meta, chunks = np.empty((0, 0, 0, 0), image.dtype), (1, TILE, TILE, -1)
    return [
        dask.array.from_array(Level(image, 2**n), chunks, name=False, meta=meta, getitem=lambda level, at: level[at])
        for n in range(max(ceil(log2(max(image.size) / TILE)), 0) + 1)
    ]


def add_picture(viewer: Viewer, image: Image) -> list[Layer]:
    """Show an image in its true proportions and its real values, so that napari's contrast controls apply."""
    levels = pyramid(image) if image.is_slide or max(image.size) > LARGEST_TEXTURE else [image.read()]
    step = max(levels[-1].shape[1:3]) // 256 + 1
    sample = np.asarray(levels[-1][:: image.depth // 16 + 1, ::step, ::step])
    slices = slice(None) if image.is_volume else 0
    scale = (1, image.spacing[1] / image.spacing[0] if image.spacing else 1, 1)[-2 - image.is_volume :]

    def add(channel: int | slice, name: str, **options: Any) -> Layer:
        data = [level[slices, ..., channel] for level in levels]
        many = len(data) > 1
        return viewer.add_image(data if many else data[0], multiscale=many, name=name, scale=scale, **options)

    if image.channels == 3 and image.dtype == np.uint8:
        layers = [add(slice(None), image.stem, rgb=True)]
    elif image.channels == 1:
        layers = [add(0, image.stem, rgb=False)]
    else:
        layers = [
            add(n, f"{image.stem} {n + 1}", rgb=False, colormap=colour, blending="additive")
            for n, colour in enumerate(islice(cycle(_COLOURS), image.channels))
        ]
    for n, layer in enumerate(layers):
        layer.locked, layer.help = True, ""  # its help names a key that is ours now
        if image.dtype != np.uint8 and np.ptp(values := sample[..., n].astype(float)) > 0:
            low, high = np.percentile(values, [0.5, 99.5])
            layer.contrast_limits_range = values.min(), values.max()
            layer.contrast_limits = (low, high) if low < high else layer.contrast_limits_range
    across, down = screen_directions(image, Z)
    viewer.scene.camera.orientation2d = "up" if down < 0 else "down", "left" if across < 0 else "right"
    return layers


def screen_directions(image: Image, axis: int) -> tuple[int, int]:
    """For a plane across ``axis``: 1 if its first coordinate grows to the right and its second downwards, or else -1.

    Scans hang as radiologists expect: the head or the front at the top, the patient's left or back on the right.
    """
    first, second = (code for n, code in enumerate(axis_codes(image) or "LPI") if n != axis)
    return -1 if first in "RA" else 1, -1 if second in "AS" else 1
