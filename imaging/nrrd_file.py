"""NRRD, through pynrrd."""

import bz2
import math
import re
import zlib
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import nrrd
import numpy as np
from nrrd.reader import _determine_datatype

from boxnet.errors import BoxNetError
from boxnet.imaging.axes import arrange, as_voxels, extent
from boxnet.imaging.geometry import affine_of, as_spacing, millimetres
from boxnet.imaging.image import MAX_BYTES, Image
from boxnet.imaging.open_files import kept_open
from boxnet.imaging.parts import Part, part_of, parts

_TO_RAS = {
    **dict.fromkeys(("right-anterior-superior", "ras"), (1, 1, 1)),
    **dict.fromkeys(("left-anterior-superior", "las"), (-1, 1, 1)),
    **dict.fromkeys(("left-posterior-superior", "lps"), (-1, -1, 1)),
}
_UNPACKERS: dict[str, Any] = {
    **dict.fromkeys(("gzip", "gz"), partial(zlib.decompressobj, zlib.MAX_WBITS | 16)),
    **dict.fromkeys(("bzip2", "bz2"), bz2.BZ2Decompressor),
}
_MOST_SKIPPED = 2**24  # bytes before the voxels, such as the header of a NIfTI file
_SPATIAL_KINDS = ("domain", "space", "none", "???")
_SPACE_FIELDS = ("space", "space dimension", "space origin", "space units")
_AXIS_FIELDS = ("space directions", "spacings", "units", "axis mins", "axis maxs", "centerings")


class Nrrd(Image):
    """The first three axes that lie in space are x, y and the slices; any other holds channels, or time."""

    mask_suffix = ".nrrd"

    def __init__(self, path: Path) -> None:
        header = nrrd.read_header(str(path))
        sizes = header["sizes"].tolist()
        kinds = [kind.lower() for kind in header.get("kinds", ["domain"] * len(sizes))]
        directions = header.get("space directions")
        spatial, self._time_axis = _spatial_axes(header), _time_axis(header)
        if self._time_axis is not None and part_of(path).frame is not None:
            if math.prod(sizes) * _determine_datatype(header).itemsize > MAX_BYTES:
                raise BoxNetError(f"{path}: its frames are over the limit of {MAX_BYTES >> 30} GB; save it as NIfTI")
            sizes[self._time_axis] = 1
        if len(spatial) < 2:
            raise BoxNetError(f"{path}: has fewer than two axes in space")
        self._axes = "".join("XYZ"[spatial.index(axis)] if axis in spatial else "C" for axis in range(len(sizes)))
        # Only the geometry is kept for the mask: other fields may name the patient.
        self._geometry = {field: header[field] for field in _SPACE_FIELDS if field in header} | {
            field: [header[field][axis] for axis in spatial] for field in _AXIS_FIELDS if field in header
        }
        names = self._geometry.get("space units") or self._geometry.get("units") or [""]
        units = np.resize([millimetres(name or "mm") for name in names], 3)
        spacing = affine = None
        if directions is not None:
            steps = np.array(self._geometry["space directions"], float)
            steps *= np.resize(units, steps.shape[1])
            spacing = as_spacing(np.linalg.norm(steps, axis=1))
            if signs := _TO_RAS.get(header.get("space", "").lower()):
                affine = affine_of(steps * signs, header.get("space origin", np.zeros(3)) * units * signs)
        elif "spacings" in header:
            spacing = as_spacing(np.abs(self._geometry["spacings"]) * units[: len(spatial)])
        depth, height, width, channels = extent(sizes, self._axes)
        channels = 3 if "rgba-color" in kinds else channels
        super().__init__(
            path, (depth, height, width, channels), _determine_datatype(header), spacing=spacing, affine=affine
        )
        self.is_rgb = any("color" in kind or (kind == "vector" and self.dtype == np.uint8) for kind in kinds)
        self.segments = _segments(header)
        if self._time_axis is not None and sizes[self._time_axis] > 1:
            self.time_doubt = f"is a time series of {sizes[self._time_axis]} frames"

    def _decode(self) -> np.ndarray:
        if self.frame is None:
            voxels = _voxels(self.path)
        else:
            with kept_open(self.path, _voxels) as series:
                voxels = series.take([self.frame], self._time_axis)
        return arrange(voxels, self._axes)[..., : self.channels]

    def save_mask(self, path: Path, values: np.ndarray) -> None:
        voxels = as_voxels(values, 3 if "Z" in self._axes else 2)
        header = {**self._geometry, "kinds": ["domain"] * voxels.ndim, "encoding": "gzip"}
        nrrd.write(str(path), voxels, header, compression_level=1)


def nrrd_parts(path: Path) -> list[Part]:
    """The time frames of a file."""
    header = nrrd.read_header(str(path))
    return parts(path, [1 if (axis := _time_axis(header)) is None else int(header["sizes"][axis])])


def _spatial_axes(header: dict[str, Any]) -> list[int]:
    if (directions := header.get("space directions")) is not None:
        return [axis for axis, row in enumerate(directions) if row is not None and np.isfinite(row).all()][:3]
    kinds = header.get("kinds", ["domain"] * len(header["sizes"]))
    return [axis for axis, kind in enumerate(kinds) if kind.lower() in _SPATIAL_KINDS][:3]


def _time_axis(header: dict[str, Any]) -> int | None:
    """The axis whose kind is time, or the list of a sequence that Slicer saved."""
    timed = [axis for axis, kind in enumerate(header.get("kinds", ())) if kind.lower() == "time"]
    timed += [int(found[1]) for key in header if (found := re.fullmatch(r"axis (\d) index type", key))]
    return next((axis for axis in timed if axis not in _spatial_axes(header)), None)


def _voxels(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        header = nrrd.read_header(file)
        return (_unpack if header["encoding"] in _UNPACKERS else nrrd.read_data)(header, file, str(path))


def _segments(header: dict[str, Any]) -> tuple[tuple[str, int, int], ...]:
    """Slicer's segments. Files from before shared layers give each segment a layer of its own, with the value 1."""
    numbers = sorted(int(found[1]) for key in header if (found := re.fullmatch(r"Segment(\d+)_ID", key)))
    return tuple(
        (
            header.get(f"Segment{n}_Name") or header[f"Segment{n}_ID"],
            int(header.get(f"Segment{n}_Layer", n)),
            int(header.get(f"Segment{n}_LabelValue", 1)),
        )
        for n in numbers
    )


def _unpack(header: dict[str, Any], file: IO[bytes], name: str) -> np.ndarray:
    """``nrrd.read_data`` for compressed voxels, which it would unpack without bound, whatever the header says."""
    fields = {key.replace(" ", ""): value for key, value in header.items()}
    dtype, skip = _determine_datatype(header), fields.get("byteskip", 0)
    size = math.prod(header["sizes"].tolist()) * dtype.itemsize
    with (Path(name).parent / fields["datafile"]).open("rb") if "datafile" in fields else file as data:
        for _ in islice(data, fields.get("lineskip", 0)):
            pass
        unpacker = _UNPACKERS[header["encoding"]]()
        unpacked = unpacker.decompress(data.read(), size + _MOST_SKIPPED)
    start = len(unpacked) - size if skip == -1 else skip  # -1: the voxels come last
    if not unpacker.eof or not 0 <= start == len(unpacked) - size:
        raise BoxNetError(f"{name}: its compressed pixels are damaged, cut short or more than its header says")
    return np.frombuffer(bytearray(unpacked), dtype, offset=start).reshape(header["sizes"], order="F")
