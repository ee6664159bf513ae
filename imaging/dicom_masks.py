"""DICOM SEG and RTSTRUCT as masks, on the voxels of their image."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cache, cached_property
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pydicom

from boxnet.errors import BoxNetError
from boxnet.imaging.axes import LPS_TO_RAS
from boxnet.imaging.dicom_header import discreetly, frame_field, read_header
from boxnet.imaging.dicom_labels import AREAS, Labels, read_labels, uids, within
from boxnet.imaging.geometry import Spacing, affine_of, as_spacing, is_placement, voxel_size
from boxnet.imaging.image import MAX_PIXELS, Image
from boxnet.imaging.notices import say_once
from boxnet.imaging.parts import files_of
from boxnet.imaging.placement import TOLERANCE, shape_of
from boxnet.imaging.polygons import bounds, fill_within

MAX_SEGMENTS = 250
_CONTOUR_DATA = 0x30060050
_ON_CENTRE = 0.02  # pixels within which a contour's corner is a pixel's centre, after rounding to microns
_FARTHEST = 100_000  # pixels from the image
_LONGEST = 1_000_000  # pixels round one contour
_PLACE_FIELDS = (
    ("PlaneOrientationSequence", "ImageOrientationPatient"),
    ("PlanePositionSequence", "ImagePositionPatient"),
    ("PixelMeasuresSequence", "PixelSpacing"),
)

type Place = tuple[tuple[float, ...], ...]  # the values of those fields
type Piece = tuple[int, np.ndarray]  # a segment's number, and (slice, row, column) in three rows


class DicomMask(Image):
    """Each segment has a value. Where segments overlap, the smaller lies on top.

    Args:
        path: one file, or all those of one image.
        on: the image. Without it, a SEG has the grid of its own frames.
    """

    mask_suffix = ".nii.gz"
    is_dicom_mask = True

    def __init__(self, path: Path, on: Image | None) -> None:
        self._files = {file: _labels(file) for file in files_of(path) or [path]}
        self._on, self._values = on, _values(path, self._files)
        self.segments = tuple((self._files[file].segments[n], 0, value) for (file, n), value in self._values.items())
        if getattr(on, "shares_file", False):
            raise BoxNetError(f"{path}: its image is one of several times in a file; save the masks as NIfTI")
        shape, spacing, affine = (shape_of(on), on.spacing, on.affine) if on else self._own_grid(path)
        super().__init__(path, (*shape, 1), np.uint8, spacing=spacing, affine=affine)

    def _own_grid(self, path: Path) -> tuple[tuple[int, int, int], Spacing | None, np.ndarray | None]:
        if self._files[Path(path)].is_contours:
            raise BoxNetError(
                f"{path}: an RTSTRUCT is drawn on its image, and none was found; give the images with --images, "
                "or put the series in its folder"
            )
        with discreetly(path):
            data = pydicom.dcmread(path, stop_before_pixels=True, force=True)
            planes = [_plane(_place(data, frame)) for frame in range(_frame_count(data))]
            if (first := planes[0]) is None:
                return (1, data.Rows, data.Columns), None, None
            heights = np.array([plane[:3, 3] @ first[:3, 2] for plane in planes if plane is not None])
            gaps = np.diff(np.unique(heights.round(3)))
            stated = (
                frame_field(data, 0, "PixelMeasuresSequence", key) for key in ("SpacingBetweenSlices", "SliceThickness")
            )
            steps = [abs(float(length)) for length in stated if length] + [gaps.min() if len(gaps) else 1.0]
            step = next((step for step in steps if _are_whole(gaps / step, TOLERANCE)), steps[-1])
            depth = round(np.ptp(heights) / step) + 1
            affine = first.copy()
            affine[:3, 3] += first[:3, 2] * (heights.min() - heights[0])
            affine[:3, 2] *= np.ptp(heights) / (depth - 1) if depth > 1 else step
        say_once(path.parent, "a DICOM SEG whose image is not given has only the slices from its first to its last")
        return (depth, data.Rows, data.Columns), as_spacing(voxel_size(affine)), affine

    def _decode(self) -> np.ndarray:
        shape, voxels, beyond = shape_of(self), defaultdict(list), False
        for file, labels in self._files.items():
            with discreetly(file):
                data = pydicom.dcmread(file, force=True)
                for number, places in (self._contours if labels.is_contours else self._frames)(file, data):
                    if places.size and (places.min() < 0 or (places.max(1) >= shape).any()):
                        beyond, places = True, places[:, ((places >= 0) & (shape > places.T).T).all(0)]
                    if places.size and number in labels.segments:
                        flat = (places[0] * self.height + places[1]) * self.width + places[2]
                        voxels[self._values[file, number]].append(flat.astype(np.uint32))
        if beyond and not voxels:
            raise BoxNetError(f"{self.path}: all that it marks lies outside its image")
        if beyond:
            say_once(self.path, "what it marks beyond the edge of its image is left out")
        values = np.zeros(shape, np.uint8)
        for value in sorted(voxels, key=lambda value: -sum(map(len, voxels[value]))):
            for flat in voxels[value]:
                values.ravel()[flat] = value
        if (stored := getattr(self._on, "stored_frames", None)) is not None:  # a thick slice fills several
            for frame in np.flatnonzero(np.bincount(stored) > 1):
                values[stored == frame] = values[stored == frame].max(0)
        return values[..., None]

    def _frames(self, path: Path, data: Any) -> Iterator[Piece]:
        kind, own_files = data.SegmentationType, self._own_files()
        least = math.ceil(data.MaximumFractionalValue / 2) if kind == "FRACTIONAL" else 1
        steps = cache(lambda place: self._voxel_steps(path, data, _plane(place)))  # the segments share their planes
        for frame, pixels in enumerate(_pixels(path, data)):
            groups = [data.PerFrameFunctionalGroupsSequence[frame]] if own_files else []
            if _is_of_others(within(groups, "DerivationImageSequence", "SourceImageSequence"), own_files):
                continue
            rows, columns = np.divmod(np.flatnonzero(pixels >= least), data.Columns)
            if not len(rows):
                continue
            per_column, per_row, first = steps(_place(data, frame)).T[..., None]
            places = per_column * columns + per_row * rows + first
            if kind == "LABELMAP":
                numbers = pixels[rows, columns]
                yield from ((int(number), places[:, numbers == number]) for number in np.unique(numbers))
            else:
                yield int(frame_field(data, frame, "SegmentIdentificationSequence", "ReferencedSegmentNumber")), places

    def _voxel_steps(self, path: Path, data: Any, plane: np.ndarray | None) -> np.ndarray:
        """The whole numbers that take a frame's (column, row, 1) to (slice, row, column)."""
        if plane is None or self.affine is None:
            if shape_of(self) != (1, data.Rows, data.Columns):
                raise BoxNetError(f"{path}: it or its image states no position, and they differ in size")
            return np.array([[0, 0, 0], [0, 1, 0], [1, 0, 0]])
        matrix = (np.linalg.inv(self.affine) @ plane)[np.ix_([2, 1, 0], [0, 1, 3])]
        corners = np.array([(x, y, 1) for x, y in product((0, data.Columns - 1), (0, data.Rows - 1))]).T
        errors = (matrix - matrix.round()) @ corners
        if self._has_uneven_slices or not -1 < matrix[0, 2] < self.depth:
            errors[0] -= errors[0, 0]
        if not np.abs(errors).max() < TOLERANCE or np.abs(matrix[:, :2].round()).sum() != 2:
            raise BoxNetError(f"{path}: its pixels are not those of its image; resample it onto the image")
        return matrix.round().astype(np.intp)

    def _contours(self, path: Path, data: Any) -> Iterator[Piece]:
        if self.affine is None:
            raise BoxNetError(f"{path}: its image states no position in space")
        to_voxels, own_files = np.linalg.inv(self.affine) @ LPS_TO_RAS, self._own_files()
        for structure in data.ROIContourSequence:
            rings: dict[int, dict[float, list[np.ndarray]]] = defaultdict(lambda: defaultdict(list))
            for contour in structure.get("ContourSequence") or ():
                sources = within([contour], "ContourImageSequence") if own_files else []
                if contour.get("ContourGeometricType") not in AREAS or _is_of_others(sources, own_files):
                    continue
                points = _points(contour) @ to_voxels[:3, :3].T + to_voxels[:3, 3]
                if not (np.ptp(points[:, 2]) < 2 * TOLERANCE and np.abs(points).max() < _FARTHEST):
                    raise BoxNetError(f"{path}: its contours do not lie on the slices of its image")
                if np.abs(np.diff(points, axis=0)).sum() > _LONGEST:
                    raise BoxNetError(f"{path}: a contour is over the limit of {_LONGEST:,} pixels in length")
                height = float(points[:, 2].mean())
                rings[round(height)][round(height, 1)].append(points[:, :2])
            for index, by_height in rings.items():
                nearest = by_height[min(by_height, key=lambda height: abs(height - index))]
                rows, columns = _enclosed(nearest, (self.height, self.width))
                yield int(structure.ReferencedROINumber), np.array([np.full_like(rows, index), rows, columns])

    def _own_files(self) -> frozenset[str]:
        """The UIDs of the image's files, if other images have the same place: other times of its series."""
        files = getattr(self._on, "dicom_files", ()) if self._on and self._on.frame is not None else ()
        return frozenset(header.instance for header in map(read_header, files) if header)

    @cached_property
    def _has_uneven_slices(self) -> bool:
        stored = getattr(self._on, "stored_frames", None)
        return stored is not None and len(set(stored)) < len(stored)


def _labels(path: Path) -> Labels:
    if (labels := read_labels(path)) is None:
        raise BoxNetError(f"{path}: is DICOM, but holds no image")
    return labels


def _values(path: Path, files: dict[Path, Labels]) -> dict[tuple[Path, int], int]:
    """The value of each file's each segment: its own number, unless those clash or are too large."""
    owners: dict[str, Path] = {}
    for file, labels in files.items():
        for name in labels.segments.values():
            if (other := owners.setdefault(name.casefold(), file)) != file:
                raise BoxNetError(f"{file}: marks {name!r} in the same image as {other.name} does; keep one")
    segments = [(file, number) for file, labels in files.items() for number in labels.segments]
    if len(segments) > MAX_SEGMENTS:
        raise BoxNetError(f"{path}: its {len(segments)} segments are over the limit of {MAX_SEGMENTS}")
    numbers = [number for _, number in segments]
    are_usable = len(set(numbers)) == len(numbers) and all(0 < number <= MAX_SEGMENTS for number in numbers)
    return dict(zip(segments, numbers if are_usable else range(1, len(numbers) + 1), strict=True))


def _frame_count(data: Any) -> int:
    return len(data.PerFrameFunctionalGroupsSequence)


def _pixels(path: Path, data: Any) -> Iterator[np.ndarray]:
    """A frame at a time. Frames of one bit follow each other within a byte, which pydicom reads only whole."""
    size = data.Rows * data.Columns
    if size > MAX_PIXELS or "TotalPixelMatrixColumns" in data:
        raise BoxNetError(f"{path}: is the segmentation of a slide, or over {MAX_PIXELS // 10**6} million pixels")
    if int(data.get("NumberOfFrames") or 1) != _frame_count(data):
        raise ValueError
    if data.BitsAllocated > 1 or data.file_meta.TransferSyntaxUID.is_compressed:
        yield from pydicom.pixels.iter_pixels(data)
        return
    packed = np.frombuffer(data.PixelData, np.uint8)
    for frame in range(_frame_count(data)):
        first, skipped = divmod(frame * size, 8)
        bits = np.unpackbits(packed[first : first + size // 8 + 2], bitorder="little")
        yield bits[skipped : skipped + size].reshape(data.Rows, data.Columns)


def _is_of_others(sources: list[Any], own_files: frozenset[str]) -> bool:
    """Whether a frame or a contour was drawn on none of these files, as far as it says."""
    named = uids(sources, "ReferencedSOPInstanceUID")
    return bool(named) and named.isdisjoint(own_files)


def _place(data: Any, frame: int) -> Place:
    return tuple(tuple(map(float, frame_field(data, frame, *field) or ())) for field in _PLACE_FIELDS)


def _plane(place: Place) -> np.ndarray | None:
    """From a frame's (column, row, millimetres along its normal, 1) to RAS millimetres, if it has a position."""
    if not all(place):
        return None
    directions, position, lengths = map(np.array, place)
    plane = LPS_TO_RAS @ affine_of(directions.reshape(2, 3) * lengths[::-1, None], position)
    if not is_placement(plane):
        raise ValueError
    return plane


def _points(contour: Any) -> np.ndarray:
    """Rows of LPS millimetres. pydicom would make an object of each number, which takes twenty times as long."""
    stored = contour.get_item(_CONTOUR_DATA).value
    return np.array(stored.strip(b" \0").split(b"\\") if isinstance(stored, bytes) else stored, float).reshape(-1, 3)


def _are_whole(values: np.ndarray, tolerance: float) -> bool:
    return bool((np.abs(values - values.round()) < tolerance).all())


def _enclosed(rings: list[np.ndarray], shape: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
    """The rows and columns of the pixels whose centres lie within an odd number of ``rings``.

    Tools that trace a mask through the centres of its outermost pixels mean those too, so such a ring adds them.
    """
    traced = [ring.round() for ring in rings if _are_whole(ring, _ON_CENTRE)]
    rings = traced + [ring for ring in rings if not _are_whole(ring, _ON_CENTRE)]
    window = bounds(np.concatenate(rings), shape)
    filled = fill_within(rings, window)
    rows, columns = np.divmod(np.flatnonzero(filled), filled.shape[1])
    pixels = [np.array([columns + window[1].start, rows + window[0].start]).T]
    for ring in (ring.astype(np.intp) for ring in traced):
        sides = np.roll(ring, -1, 0) - ring
        counts = np.maximum(np.gcd(*sides.T), 1)
        side = np.repeat(np.arange(len(ring)), counts)
        along = np.arange(len(side)) - (counts.cumsum() - counts)[side]
        pixels.append(ring[side] + along[:, None] * (sides // counts[:, None])[side])
    columns, rows = np.concatenate(pixels).T
    return rows, columns
