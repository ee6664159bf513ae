"""A 2D array too large for memory."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import product
from typing import IO

import imagecodecs
import numpy as np
from numpy.typing import DTypeLike

from boxnet.imaging.grid import Area


class TiledArray:
    """Tiles, each written once and kept compressed in a scratch file. What is not written is 0.

    Args:
        file: may be shared by sheets of one thread.
        rows: of each band of tiles.
        columns: of each tile in a band.
    """

    def __init__(self, file: IO[bytes], rows: Sequence[range], columns: Sequence[range], dtype: DTypeLike) -> None:
        self.file, self.spans, self.dtype = file, (rows, columns), dtype
        self.shape = rows[-1].stop, columns[-1].stop
        self._stored: dict[Area, tuple[int, int]] = {}
        self._tile = lru_cache(9)(self._load)

    def areas(self) -> list[Area]:
        """Of the tiles that hold anything, in the order of writing."""
        return list(self._stored)

    def write(self, area: Area, values: np.ndarray) -> None:
        """Store one whole tile."""
        if values.any():
            packed = imagecodecs.zstd_encode(values.astype(self.dtype).tobytes(), level=1)
            self._stored[area] = self.file.seek(0, os.SEEK_END), len(packed)
            self.file.write(packed)

    def read(self, area: Area) -> np.ndarray:
        """Any rows and columns, which may have a step."""
        values = np.zeros([len(span) for span in area], self.dtype)
        for (rows, y, to_y), (columns, x, to_x) in product(*map(_overlaps, area, self.spans, strict=True)):
            if (rows, columns) in self._stored:
                values[to_y, to_x] = self._tile((rows, columns))[y, x]
        return values

    def _load(self, area: Area) -> np.ndarray:
        offset, length = self._stored[area]
        self.file.seek(offset)
        return np.frombuffer(imagecodecs.zstd_decode(self.file.read(length)), self.dtype).reshape(len(area[0]), -1)


def _overlaps(wanted: range, spans: Sequence[range]) -> Iterator[tuple[range, slice, slice]]:
    """Each span that holds some of ``wanted``, with where those lie in it and in ``wanted``."""
    first, last = (bisect_right(spans, at, key=lambda span: span.start) for at in (wanted[0], wanted[-1]))
    for span in spans[first - 1 : last]:
        target = slice(bisect_left(wanted, span.start), bisect_left(wanted, span.stop))
        if part := wanted[target]:
            yield span, slice(part[0] - span.start, part[-1] + 1 - span.start, part.step), target
