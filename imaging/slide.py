"""Images that are read a window at a time, from the best level of a pyramid."""

from abc import abstractmethod
from math import ceil, floor

import numpy as np

from boxnet.imaging.image import Image
from boxnet.imaging.pixels import finite, resize, with_opencv

BLOCK = 2048  # the side of the largest piece of a level that is decoded at once
LARGEST_ORDINARY = 4096**2  # pixels in a tiled plane that is read whole


class Slide(Image):
    """A format's part is to list its ``levels`` and to read a rectangle of one level.

    Attributes:
        levels: for each level, finest first, its width, its height, and the side of its pixels in the finest level's.
    """

    is_slide = True
    mask_suffix = ".tif"
    levels: list[tuple[int, int, float, float]]

    @abstractmethod
    def _region(self, level: int, left: int, top: int, width: int, height: int) -> np.ndarray:
        """(rows, columns, channels) of a rectangle that lies inside a level, in that level's pixels."""

    def _decode(self) -> np.ndarray:
        return self._window(0, 0, self.width, self.height, 0, self.size)[None]

    def _window(self, left: int, top: int, width: int, height: int, index: int, size: tuple[int, int]) -> np.ndarray:
        columns, rows = size
        x_step, y_step = width / columns, height / rows
        level = max(
            (n for n, (*_, x, y) in enumerate(self.levels) if x <= 1.02 * x_step and y <= 1.02 * y_step), default=0
        )
        *_, x_scale, y_scale = self.levels[level]
        x_edges = np.linspace(left, left + width, columns + 1) / x_scale
        y_edges = np.linspace(top, top + height, rows + 1) / y_scale
        block_columns, block_rows = (max(int(BLOCK / step), 1) for step in (x_step / x_scale, y_step / y_scale))
        pixels = np.empty((rows, columns, self.channels), self.dtype)
        for row in range(0, rows, block_rows):
            for column in range(0, columns, block_columns):
                pixels[row : row + block_rows, column : column + block_columns] = self._block(
                    level, x_edges[column : column + block_columns + 1], y_edges[row : row + block_rows + 1]
                )
        return pixels

    def _block(self, level: int, x_edges: np.ndarray, y_edges: np.ndarray) -> np.ndarray:
        """The pixels with these edges, which need not fall on the edges of the level's own."""
        level_width, level_height, *_ = self.levels[level]
        (left, right), (top, bottom) = x_edges[[0, -1]].round(6), y_edges[[0, -1]].round(6)
        x, y = min(floor(left), level_width - 1), min(floor(top), level_height - 1)
        width, height = min(ceil(right), level_width) - x, min(ceil(bottom), level_height) - y
        pixels = finite(self._region(level, x, y, width, height))
        if (x, y, x + width, y + height) != (left, top, right, bottom):
            pixels = _crop(pixels, left - x, top - y, right - left, bottom - top)
        return resize(pixels, (len(x_edges) - 1, len(y_edges) - 1))


def level(base: tuple[int, int], size: tuple[int, int]) -> tuple[int, int, float, float]:
    """An entry of ``Slide.levels``. A level whose size is a whole fraction of the base's, rounded, has that scale."""
    whole = round(max(base) / max(size))
    if all(abs(full / whole - reduced) < 1 for full, reduced in zip(base, size, strict=True)):
        return *size, whole, whole
    return *size, base[0] / size[0], base[1] / size[1]


def _crop(pixels: np.ndarray, left: float, top: float, width: float, height: float) -> np.ndarray:
    """A rectangle whose edges lie between pixels, interpolated at about the same resolution."""
    import cv2

    columns, rows = max(round(width), 1), max(round(height), 1)
    x_step, y_step = width / columns, height / rows
    matrix = np.array([[x_step, 0, left + x_step / 2 - 0.5], [0, y_step, top + y_step / 2 - 0.5]])
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    return with_opencv(
        lambda part: cv2.warpAffine(part, matrix, (columns, rows), flags=flags, borderMode=cv2.BORDER_REPLICATE), pixels
    )
