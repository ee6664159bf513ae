"""ImageJ ROIs and ROI sets, as the ROI Manager saves and opens them."""

import re
import struct
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import reduce
from operator import xor
from pathlib import Path

import numpy as np
from roifile import ROI_SUBTYPE, ROI_TYPE, ImagejRoi

from boxnet.annotations.box import TiltedBox
from boxnet.annotations.clicks import numbered_label
from boxnet.annotations.formats.entry import Entry
from boxnet.annotations.formats.geometry import area_of, rings_of, spanning
from boxnet.annotations.formats.image_names import own_name
from boxnet.annotations.formats.imported_images import ImportedImages
from boxnet.annotations.formats.outline import Outline
from boxnet.errors import BoxNetError
from boxnet.files import MAX_BYTES, read_bytes
from boxnet.imaging import Image

MAX_SIDE = 60_535  # the format stores positions in 16 bits
_MOVE, _LINE, _CLOSE = 0, 1, 4
_DAMAGED = (zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError, ValueError, TypeError)
_USUAL_NAME = re.compile(r"^(roi ?set|results( of)?)[-_ .]+|[-_ .]+(roi ?set|rois?|results)$", re.IGNORECASE)


def load(path: Path) -> list[ImagejRoi] | None:
    """The ROIs of a ``.roi`` file or a ROI set. None for an archive of other things."""
    try:
        files = {path.stem: read_bytes(path)} if path.suffix.lower() == ".roi" else _unzip(path)
        if files is None:
            return None
        rois = [ImagejRoi.frombytes(data) for data in files.values()]
    except _DAMAGED as error:
        raise BoxNetError(f"{path}: not a valid ImageJ ROI or ROI set ({error})") from None
    for roi, name in zip(rois, files, strict=True):
        roi.name = roi.name or Path(name).name.removesuffix(".roi")
    return rois


def _unzip(path: Path) -> dict[str, bytes] | None:
    with zipfile.ZipFile(path) as archive:
        visible = [each for each in archive.infolist() if not Path(each.filename).name.startswith(".")]
        members = [each for each in visible if each.filename.lower().endswith(".roi")]
        if sum(each.file_size for each in members) > MAX_BYTES:
            raise BoxNetError(f"{path}: unpacks to more than the limit of {MAX_BYTES >> 30} GB")
        return {each.filename: archive.read(each) for each in members} if members or not visible else None


def image_names(path: Path) -> tuple[str, str]:
    """What the image of "scan_RoiSet.zip", "Results of scan.csv" or "scan/RoiSet.zip" may be called."""
    return _USUAL_NAME.sub("", Path(own_name(path)).name), path.absolute().parent.name


def read(path: Path, rois: list[ImagejRoi], images: ImportedImages) -> None:
    """Read ROIs from a file that is named after its image, or lies in a folder that is."""
    if not (drawing := images.open_beside(path, *image_names(path))):
        return
    classes = class_names([roi.name for roi in rois])
    for number, roi in drawing.numbered(rois):
        with drawing.entry(f"ROI {number} ({roi.name})") as entry:
            entry.label = None if images.match(roi.name) == drawing.image.stem else classes[roi.name]
            if roi.group and not entry.label:
                entry.label = numbered_label(roi.group)
            if drawing.image.is_volume:
                _read_position(roi, entry)
            _read_roi(roi, entry)


def class_names(names: Sequence[str]) -> dict[str, str | None]:
    """The class in each ROI's name: that name, less the numbers by which a program or a person told ROIs apart."""
    classes: dict[str, str | None] = {}
    series = defaultdict(list)
    for name in set(names):
        classes[name] = re.sub(r"(^\d+|-\d+)(-\d+)*$", "", name) or None
        if classes[name] == name and (numbered := re.fullmatch(r"(.*?\D)[ _]?(\d+)", name)):
            series[numbered[1]].append((int(numbered[2]), name))
    for label, members in series.items():
        numbers = sorted(number for number, _ in members)
        if numbers[0] <= 1 and numbers[-1] - numbers[0] == len(numbers) - 1:
            classes |= {name: label for _, name in members}
    return classes


def _read_position(roi: ImagejRoi, entry: Entry) -> None:
    """ImageJ counts slices from 1. Where a ROI states none, the first of three numbers in its name does."""
    if roi.z_position > 1 and roi.t_position > 1:
        raise ValueError("is on a later slice of a later time point")
    automatic = re.fullmatch(r"(\d{4,})-\d{4,}-\d{4,}(-\d+)?", roi.name)
    position = max(roi.z_position, roi.t_position) or roi.position or (int(automatic[1]) if automatic else 0)
    entry.slice = position - 1 if position else None
    if exported := re.fullmatch(rf"\D.*-(\d+)-{entry.slice}", roi.name):
        entry.group = exported[1]


def _read_roi(roi: ImagejRoi, entry: Entry) -> None:
    if roi.subtype in (ROI_SUBTYPE.TEXT, ROI_SUBTYPE.ARROW, ROI_SUBTYPE.IMAGE):
        raise ValueError(f"is an overlay of the kind {roi.subtype.name.lower()}, not an object")
    try:
        rings = [np.asarray(ring, dtype=float) for ring in roi.coordinates(multi=True)]
    except RuntimeError:
        raise ValueError("its path is damaged or has curves, which BoxNet does not read") from None
    points = rings[0]
    if roi.composite:
        entry.polygons(rings_of(reduce(xor, (area_of([[ring]]) for ring in rings))))
    elif roi.roitype == ROI_TYPE.OVAL:
        exact = roi.xd, roi.yd, roi.xd + roi.widthd, roi.yd + roi.heightd
        entry.ellipse(spanning(exact if roi.subpixelrect else (roi.left, roi.top, roi.right, roi.bottom)))
    elif roi.subtype == ROI_SUBTYPE.ELLIPSE:
        entry.ellipse(TiltedBox.around(points, (roi.x2 - roi.x1, roi.y2 - roi.y1)).corners)
    elif roi.roitype == ROI_TYPE.RECT or roi.subtype == ROI_SUBTYPE.ROTATED_RECT:
        entry.box(points[:4])
    elif roi.roitype in (ROI_TYPE.POLYGON, ROI_TYPE.FREEHAND, ROI_TYPE.TRACED):
        entry.polygons([[points]])
    elif roi.roitype in (ROI_TYPE.LINE, ROI_TYPE.POLYLINE, ROI_TYPE.FREELINE):
        entry.line(points + 0.5, roi.float_stroke_width or roi.stroke_width)  # counted from a pixel's centre
    elif roi.roitype == ROI_TYPE.POINT:
        _read_points(roi, points + 0.5, entry)
    else:
        raise ValueError(f"is of the kind {roi.roitype.name.lower()}, which BoxNet does not read")


def _read_points(roi: ImagejRoi, points: np.ndarray, entry: Entry) -> None:
    """The points of one ROI may each have a slice of their own."""
    if entry.drawing.image.is_volume and roi.counter_positions is not None and roi.counter_positions.all():
        entry.group = entry.place if len(points) == 4 else None
        for point, position in zip(points, roi.counter_positions.tolist(), strict=True):
            entry.slice = position - 1
            entry.point(point)
    elif len(points) == 1:
        entry.point(*points)
    else:
        entry.clicks(points)


def check(image: Image) -> None:
    """Raise if ROIs cannot span the image."""
    if max(image.size) > MAX_SIDE:
        raise BoxNetError(f"{image.path}: ImageJ ROIs reach only {MAX_SIDE:,} pixels; export geojson instead")


def write(path: Path, image: Image, outlines: Iterable[Outline], labels: Sequence[str]) -> None:
    """Write a ROI named "<class>-<id>" for each object, with "-<slice>" after it in a volume."""
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for outline in outlines:
            roi = _roi([ring for polygon in outline.on_grid() for ring in polygon])
            label = re.sub(r"[^\w -]|[^\0-\uffff]", "_", labels[outline.class_index - 1])  # it also names a file
            roi.name = f"{label}-{outline.id}" + f"-{outline.slice}" * image.is_volume
            roi.position = outline.slice + 1 if image.is_volume else 0
            archive.writestr(f"{roi.name}.roi", roi.tobytes())


def _roi(rings: list[np.ndarray]) -> ImagejRoi:
    """A traced polygon, or a composite for an object with holes or in pieces."""
    points = np.concatenate(rings)
    roi = ImagejRoi()
    (roi.left, roi.top), (roi.right, roi.bottom) = points.min(0).tolist(), points.max(0).tolist()
    if len(rings) == 1 and np.ptp(points, axis=0).max() < 2**15:
        roi.roitype, roi.n_coordinates, roi.integer_coordinates = ROI_TYPE.TRACED, len(points), points - points.min(0)
    else:
        paths = [[_MOVE, *np.insert(ring, 0, _LINE, axis=1).ravel()[1:], _CLOSE] for ring in rings]
        roi.roitype, roi.multi_coordinates = ROI_TYPE.RECT, np.concatenate(paths).astype(np.float32)
        roi.shape_roi_size = len(roi.multi_coordinates)
    return roi
