"""The tiles of a slide that have been through the network, kept so that a killed run goes on from the next."""

import io
import struct
import zlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import imagecodecs
import numpy as np

from boxnet.folder import digest
from boxnet.imaging.grid import Area
from boxnet.inference.slides.tiles import Tile

_HEAD = struct.Struct("<QI")  # the length of a tile's record, and its checksum
_ARRAYS = ("pieces", "odds", "classes", "confidence", "parents")


class Journal:
    """One slide's tiles in their order, in a hidden file of the output ``folder``. Outdated ones are deleted."""

    def __init__(self, folder: Path, stem: str, made_from: Mapping[str, str]) -> None:
        self.path = folder / ".tiles" / f"{digest(stem)}-{digest(made_from)}.bin"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        for outdated in set(self.path.parent.glob(f"{digest(stem)}-*")) - {self.path}:
            outdated.unlink()
        self.path.touch()

    def replay(self) -> Iterator[Tile]:
        """The tiles so far. One that was cut short or is damaged is dropped, with all after it."""
        size, end = self.path.stat().st_size, 0
        with self.path.open("r+b") as file:
            while end + _HEAD.size <= size:
                length, checksum = _HEAD.unpack(file.read(_HEAD.size))
                if not 0 < length <= size - file.tell() or zlib.crc32(packed := file.read(length)) != checksum:
                    break
                end, content = file.tell(), io.BytesIO(imagecodecs.zstd_decode(packed))
                area, seen, *arrays = (np.load(content) for _ in range(2 + len(_ARRAYS)))
                yield Tile(_area(area), _area(seen), *arrays)
            file.truncate(end)

    def add(self, tile: Tile) -> None:
        """Append the next tile."""
        content = io.BytesIO()
        for area in tile.area, tile.seen:
            np.save(content, [(span.start, span.stop) for span in area])
        for name in _ARRAYS:
            np.save(content, np.ascontiguousarray(getattr(tile, name)))
        packed = imagecodecs.zstd_encode(content.getvalue(), level=1)
        with self.path.open("ab") as file:
            file.write(_HEAD.pack(len(packed), zlib.crc32(packed)) + packed)


def _area(ends: np.ndarray) -> Area:
    rows, columns = (range(*pair) for pair in ends.tolist())
    return rows, columns
