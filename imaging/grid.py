"""Parts of a resampled picture that have the values they would have if the whole were resampled at once."""

from collections.abc import Callable, Sequence
from math import ceil

import numpy as np
from scipy.sparse import csr_array

from boxnet.imaging import Image

type Area = tuple[range, range]  # rows and columns
type Read = Callable[[Area], np.ndarray]

BLOCK = 2048  # the side of the largest piece of a source that is held at once


def place(area: Area) -> tuple[int, int, int, int]:
    """Left, top, width and height."""
    rows, columns = area
    return columns.start, rows.start, len(columns), len(rows)


def grown(area: Area, margin: int, shape: Sequence[int]) -> Area:
    """``area`` and a margin round it, as far as they lie in an array of ``shape``."""
    rows, columns = (range(max(a.start - margin, 0), min(a.stop + margin, n)) for a, n in zip(area, shape, strict=True))
    return rows, columns


def within(inner: Area, outer: Area) -> tuple[slice, ...]:
    """Where ``inner`` lies in an array that holds ``outer``."""
    return tuple(slice(a.start - b.start, a.stop - b.start) for a, b in zip(inner, outer, strict=True))


def cut(span: range, side: int) -> list[range]:
    """``span`` in pieces of at most ``side``."""
    return [span[first : first + side] for first in range(0, len(span), side)]


def in_blocks(read: Read, area: Area, ratios: np.ndarray) -> np.ndarray:
    """``read(area)``, in pieces so small that the source of each, ``ratios`` times as large, fits in a block."""
    bands, pieces = (cut(span, ceil(BLOCK / ratio)) for span, ratio in zip(area, ratios, strict=True))
    return np.vstack([np.hstack([read((rows, columns)) for columns in pieces]) for rows in bands])


def nearest(read: Read, area: Area, ratios: np.ndarray) -> np.ndarray:
    """The source's values at the centres of ``area``. It has ``ratios`` (down, across) pixels to each of those."""
    y, x = (((np.array(span) + 0.5) * ratio).astype(int) for span, ratio in zip(area, ratios, strict=True))
    return read((range(y[0], y[-1] + 1), range(x[0], x[-1] + 1))).take(x - x[0], 1)[y - y[0]]


def resample(
    read: Read,
    area: Area,
    ratios: np.ndarray,
    shape: Sequence[int],
    *,
    average: bool = False,
    origin: Sequence[float] = (0, 0),
) -> np.ndarray:
    """As ``nearest``, but linear, from a source of ``shape``.

    Args:
        average: whether a finer source is area-averaged.
        origin: the row and column of the source at which the resampled picture begins.
    """
    if (ratios == 1).all() and not any(origin):
        return read(area).astype(np.float32)

    def block(part: Area) -> np.ndarray:
        (rows, down), (columns, across) = map(_weights, part, ratios, origin, shape, (average, average), strict=True)
        values = read((rows, columns)).astype(np.float32, copy=False)
        for weights in down, across:
            values = (weights @ values.reshape(len(values), -1)).reshape(-1, *values.shape[1:]).swapaxes(0, 1)
        return values

    return in_blocks(block, area, ratios)


def _weights(span: range, ratio: float, origin: float, length: int, average: bool) -> tuple[range, csr_array]:
    """The source's pixels that ``span`` draws on, and the share that each of its pixels takes of each."""
    width = ratio if average and ratio > 1 else 1  # linear interpolation is the average over one source pixel
    low = origin + (np.array(span)[:, None] + 0.5) * ratio - width / 2
    index = np.floor(low).astype(int) + np.arange(ceil(width) + 1)
    shares = (np.minimum(index + 1, low + width) - np.maximum(index, low)).clip(0) / width
    index = index.clip(0, length - 1)
    first, starts = index.min(), np.arange(0, index.size + 1, index.shape[1])
    return range(first, index.max() + 1), csr_array((shares.astype(np.float32).ravel(), index.ravel() - first, starts))


def read_resampled(image: Image, shape: Sequence[int], area: Area, window: Sequence[int] = ()) -> np.ndarray:
    """Part of a slide as it is at ``shape`` (rows, columns), from the coarsest level that has the detail.

    With a ``window`` (left, top, width, height), that is what is brought to ``shape``. Unlike ``read_window``, this
    interpolates once and as floats, so it is as sharp as an ordinary image that is resampled.
    """
    x, y, across, down = window or (0, 0, *image.size)
    ratios = np.divide((down, across), shape)
    scales = [round(scale) for *_, scale in getattr(image, "levels", ())]
    step = max((scale for scale in scales if scale <= min(1.02 * ratios.min(), *image.size)), default=1)

    def read(part: Area) -> np.ndarray:
        left, top, width, height = place(part)
        return image.read_window(left * step, top * step, width * step, height * step, size=(width, height))

    level = image.height // step, image.width // step
    return resample(read, area, ratios / step, level, average=True, origin=(y / step, x / step))
