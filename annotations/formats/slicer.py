"""3D Slicer's markups (``.mrk.json``), which are in world coordinates and name neither their image nor a class."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.annotations.formats.entry import Entry
from boxnet.annotations.formats.geometry import is_spine, rectangle
from boxnet.annotations.formats.image_names import own_name
from boxnet.annotations.formats.imported_images import ImportedImages
from boxnet.annotations.solid import Solid
from boxnet.errors import BoxNetError
from boxnet.imaging import Image
from boxnet.imaging.geometry import is_placement, millimetres, voxel_size
from boxnet.imaging.names import format_of

_TO_RAS = {"LPS": (-1, -1, 1), "RAS": (1, 1, 1)}
_MILLIMETRES = {"mm": 1.0, "um": 0.001}
FURTHEST_FROM_FACE = 0.25  # half-sizes of its box by which an extreme point may fall short
_DEFAULT_NAMES = {"", "F", "OC", "CC", "R", "P", "L", "A"}


def read(path: Path, content: Any, images: ImportedImages) -> None:
    """Read markups from a file that is named after its image, or lies in a folder that is."""
    if not (drawing := images.open_beside(path, path.absolute().parent.name)):
        return
    if (affine := _placement(drawing.image)) is None:
        raise BoxNetError(f"{path}: holds world coordinates, but {drawing.image.path.name} states no position in space")
    for number, markup in drawing.numbered(content["markups"]):
        with drawing.entry(f"markup {number}") as entry:
            points = [p for p in markup.get("controlPoints", ()) if p.get("positionStatus", "defined") == "defined"]
            entry.label = _class_name(path, markup, points, images)
            if markup["type"] in ("ROI", "Plane"):
                _read_box(markup, affine, entry)
            elif points:
                world = np.array([point["position"] for point in points], dtype=float)
                _read_points(markup["type"], _voxels(world, markup, affine), entry)
            else:
                images.left_out["Slicer markups with no points"] += 1


def _placement(image: Image) -> np.ndarray | None:
    """Where Slicer shows the voxels. It follows a NIfTI's qform, unless the sform is the scanner's and has no shear."""
    if format_of(image.path) != "nifti":
        return image.affine
    import nibabel

    header: Any = nibabel.load(image.path).header
    (sform, sform_code), (qform, qform_code) = header.get_sform(coded=True), header.get_qform(coded=True)
    affine = qform if qform_code and not (sform_code == 1 and _has_right_angles(sform)) else sform
    if affine is None or not is_placement(affine):
        return None
    unit = np.nan_to_num(millimetres(header.get_xyzt_units()[0]), nan=1)
    return np.diag([unit, unit, unit, 1]) @ affine


def _has_right_angles(affine: np.ndarray) -> bool:
    directions = affine[:3, :3] / voxel_size(affine)
    return np.allclose(directions @ directions.T, np.eye(3), atol=1e-4)


def _class_name(path: Path, markup: Any, points: list[Any], images: ImportedImages) -> str | None:
    """The name that the user gave the markup. Slicer names the file after it, and points "<name>-1" and so on."""
    numbered = re.fullmatch(r"(.+)-\d+", points[0].get("label", "")) if points else None
    for name in markup.get("name", ""), Path(own_name(path)).name, numbered[1] if numbered else "":
        plain = re.sub(r"_\d+$", "", name)
        if plain not in _DEFAULT_NAMES and not images.match(name) and not images.match(plain):
            return plain
    return None


def _read_points(kind: str, voxels: np.ndarray, entry: Entry) -> None:
    if kind == "Fiducial" and len(voxels) != 4 and len(voxels) % 6:
        raise ValueError(f"has {len(voxels)} points, but an object takes 6 clicks or 4")
    parts = voxels.reshape(-1, 6, 3) if kind == "Fiducial" and len(voxels) > 6 else voxels[None]
    spans = np.ptp(parts, axis=1) > 0.75
    are_solids = spans.all(1) & (kind == "Fiducial" and parts.shape[1] == 6)
    are_across = spans[:, 2] & ~spans.all(1) & (kind != "Line")
    if kind == "Curve" and is_spine(voxels):
        entry.slice = None if spans[0, 2] else round(voxels[:, 2].mean())
        entry.spine((voxels - (0.5, 0.5, 0))[:, : 3 if spans[0, 2] else 2])
        return
    if (spans[:, 2] & ~are_solids & ~are_across).any():
        raise ValueError("its points are no solid's six extremes, and not in one plane along the image's axes")
    if kind == "Line":
        entry.slice = round(voxels[:, 2].mean())
        entry.line(voxels[:, :2])
        return
    try:
        for part, is_solid, is_across in zip(parts, are_solids, are_across, strict=True):
            entry.slice = round(part[:, 2].mean())
            if is_solid:
                _read_extremes(part, entry)
            elif is_across:
                entry.across(int(np.ptp(part, axis=0).argmin()), part, "polygon" if kind == "ClosedCurve" else "clicks")
            elif kind == "ClosedCurve":
                entry.polygons([[part[:, :2]]], or_box=True)
            else:
                entry.clicks(part[:, :2])
    finally:  # if the markup is skipped, all of its parts are, wherever they lie
        entry.slice, entry.extent = None, voxels[:, :2] - 0.5


def _read_extremes(voxels: np.ndarray, entry: Entry) -> None:
    solid = Solid.from_extremes(voxels, entry.drawing.image.depth)
    if solid.shortfall > FURTHEST_FROM_FACE:
        raise ValueError("its six points span several slices, but are not the lowest and highest along each axis")
    entry.solid("extremes", voxels)


def _voxels(world: np.ndarray, markup: Any, affine: np.ndarray) -> np.ndarray:
    """Rows of (x, y, slice), with x and y from the corner of the first pixel."""
    system, units = markup.get("coordinateSystem", "LPS"), markup.get("coordinateUnits", "mm")
    units = units[0] if isinstance(units, list) else units
    if system not in _TO_RAS or units not in _MILLIMETRES:
        raise ValueError(f"is in {units!r} of {system!r}, not in mm or um of LPS or RAS")
    inverse = np.linalg.inv(affine)
    return world * _TO_RAS[system] * _MILLIMETRES[units] @ inverse[:3, :3].T + inverse[:3, 3] + (0.5, 0.5, 0)


def _read_box(markup: Any, affine: np.ndarray, entry: Entry) -> None:
    """A box on one slice, or a solid's. A region is the rectangle that it cuts from each slice that it reaches."""
    if markup.get("insideOut"):
        raise ValueError("is inside out")
    edges = (np.reshape(markup["orientation"], (3, 3)) * [*markup["size"], 0][:3]).T
    centre, *ends = _voxels(np.array(markup["center"]) + np.vstack([np.zeros(3), edges]), markup, affine)
    first, second, through = sorted(ends - centre, key=lambda edge: (abs(edge[2]).round(2), -np.hypot(*edge[:2])))
    if abs(second[2]) > 0.5 or np.hypot(*through[:2]) > 1:
        raise ValueError("is tilted out of the slices along the image's third axis")
    reach = max(abs(through[2]) / 2 - 0.5, 0) * 0.99
    low, high = (round(centre[2] + offset) for offset in (-reach, reach))
    indices = range(max(low, 0), min(high + 1, entry.drawing.image.depth))
    if not indices:
        raise ValueError("lies outside the image's slices")
    corners = centre[:2] + rectangle((0, 0), (1, 1)) @ [first[:2], second[:2]]
    if len(indices) > 1 and not entry.is_region:
        if np.abs(first[:2]).min() > 1:
            raise ValueError(f"is {len(indices)} slices thick and turned, but a solid's box must be upright")
        entry.solid("corners", np.c_[[corners.min(0), corners.max(0)], [indices[0] - 0.5, indices[-1] + 0.5]])
        return
    for index in indices:
        entry.slice = index
        entry.box(corners)
