"""Tiled and pyramidal TIFF of any type and number of channels, read by tile through tifffile."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging.slide import Slide, level
from boxnet.imaging.tiff_header import JPEG, Samples, channel_names, series_axes, tiff_spacing
from boxnet.imaging.tiff_scenes import TiffScenes, frame_pages, opened


@dataclass(frozen=True, eq=False)
class _Plane:
    """The tiles that hold some channels of one level. A strip is a tile as wide as the image."""

    offsets: np.ndarray
    lengths: np.ndarray
    first_index: int
    tile: tuple[int, int]
    samples: int
    tables: bytes | None
    decode: Callable[..., Any]


class TiffSlide(Slide):
    """Each read opens the file anew, so threads and forked workers share no file position."""

    def __init__(self, path: Path, scenes: TiffScenes) -> None:
        number, frame = scenes.choose(path)
        file, series = scenes.file, scenes.series[number]
        self.is_lossy = series.keyframe.compression in JPEG
        self._samples = Samples.of(path, series.keyframe)
        shape, dtype = self._samples.header(series.shape, series_axes(path, series))
        super().__init__(path, shape, dtype, spacing=tiff_spacing(file, series))
        self.is_rgb, self.channel_names = self._samples.is_rgb, channel_names(file, series, self.channels)
        self.scene_name = series.name if len(scenes.series) > 1 else ""
        self.levels = [level(self.size, (s.keyframe.imagewidth, s.keyframe.imagelength)) for s in series.levels]
        self._planes = [
            [plane for page in frame_pages(s, frame) for plane in _planes(path, page)] for s in series.levels
        ]

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.path,), {"spacing": self.spacing}  # decoders cannot be pickled

    def _region(self, level: int, left: int, top: int, width: int, height: int) -> np.ndarray:
        return self._samples.pixels(self._stored(level, left, top, width, height))

    def _decode_labels(self) -> np.ndarray:
        return self._samples.labels(self._stored(0, 0, 0, *self.size))[None]

    def _stored(self, level: int, left: int, top: int, width: int, height: int) -> np.ndarray:
        parts = []
        with self.path.open("rb") as file:
            for plane in self._planes[level]:
                parts.append(part := np.zeros((height, width, plane.samples), self._samples.stored_type))
                rows, columns = plane.tile
                across = -(-self.levels[level][0] // columns)
                for y in range(top - top % rows, top + height, rows):
                    for x in range(left - left % columns, left + width, columns):
                        index = plane.first_index + y // rows * across + x // columns
                        if not plane.lengths[index]:
                            continue
                        file.seek(plane.offsets[index])
                        tile = plane.decode(file.read(plane.lengths[index]), index, jpegtables=plane.tables)[0][0]
                        piece = tile[max(top - y, 0) : top + height - y, max(left - x, 0) : left + width - x]
                        part[max(y - top, 0) :, max(x - left, 0) :][: piece.shape[0], : piece.shape[1]] = piece
        return parts[0] if len(parts) == 1 else np.dstack(parts)


def _planes(path: Path, page: Any) -> list[_Plane]:
    key = page.keyframe
    offsets, lengths = np.array(page.dataoffsets, np.int64), np.array(page.databytecounts, np.int64)
    if (offsets + lengths).max() > path.stat().st_size or len(offsets) < math.prod(key.chunked):
        raise BoxNetError(f"{path}: the file is cut short")
    tile = (key.tilelength, key.tilewidth) if key.is_tiled else (key.rowsperstrip, key.imagewidth)
    separate, *_, samples = key.shaped
    return [
        _Plane(offsets, lengths, plane * len(offsets) // separate, tile, samples, page.jpegtables, key.decode)
        for plane in range(separate)
    ]


def _reopen(path: Path) -> TiffSlide:
    with opened(path) as scenes:
        return TiffSlide(path, scenes)
