"""LabelMe: one JSON file an image."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL.PngImagePlugin import PngImageFile

from boxnet.annotations.formats.entry import Entry
from boxnet.annotations.formats.geometry import rectangle, spanning
from boxnet.annotations.formats.imported_images import ImportedImages
from boxnet.imaging.image import MAX_MASK_PIXELS

_BACKGROUND, _UNKNOWN = "_background_", "__ignore__"


def read(path: Path, content: Any, images: ImportedImages) -> None:
    """Read the shapes of a file. Its own name counts before ``imagePath``, which renaming leaves stale."""
    size = content.get("imageWidth"), content.get("imageHeight")
    if drawing := images.open_beside(path, content.get("imagePath") or "", size=size):
        for number, shape in drawing.numbered(content["shapes"]):
            with drawing.entry(f"shape {number}") as entry:
                entry.label, entry.group = shape.get("label"), shape.get("group_id")
                if entry.name in (_BACKGROUND, _UNKNOWN):
                    _read_area(shape, entry)
                else:
                    _read_shape(shape, entry)
        images.left_out["LabelMe flags"] += sum(map(bool, (content.get("flags") or {}).values()))


def _read_area(shape: Any, entry: Entry) -> None:
    """LabelMe paints shapes in their order, so these two classes erase only what comes before them."""
    if shape.get("shape_type") in ("point", "line", "linestrip", "points"):
        raise ValueError(f"{entry.name} needs a polygon or a box, not points")
    _read_shape(shape, entry)
    if entry.name == _UNKNOWN:
        entry.drawing.unknown.append(entry.area())
    entry.cut_from(other for other in entry.drawing.entries if not other.is_region)


def _read_shape(shape: Any, entry: Entry) -> None:
    kind, points = shape.get("shape_type") or "polygon", np.array(shape["points"], dtype=float)
    if kind == "polygon":
        entry.polygons([[points]])
    elif kind in ("rectangle", "oriented_rectangle", "rotation"):
        entry.box(spanning(points) if len(points) == 2 else points)
    elif kind == "circle":
        entry.ellipse(rectangle(points[0], 2 * np.hypot(*(points[1] - points[0]))))
    elif kind == "point":
        entry.point(*points)
    elif kind in ("line", "linestrip"):
        entry.line(points)
    elif kind == "points":
        entry.clicks(points)
    elif kind == "mask":
        entry.mask(_decode(shape["mask"]), *map(int, points.min(0)))
    else:
        raise ValueError(f"is a {kind}, which BoxNet does not read")


def _decode(text: str) -> np.ndarray:
    try:
        picture = PngImageFile(io.BytesIO(base64.b64decode(text)))
        if picture.width * picture.height > MAX_MASK_PIXELS:
            raise ValueError(f"its mask spans more than the limit of {MAX_MASK_PIXELS:,} pixels")
        return np.array(picture.convert("L")) > 0
    except OSError, SyntaxError:
        raise ValueError("its mask is not a PNG that can be read") from None
