"""LabelMe: one JSON file an image."""

import base64
import io
from pathlib import Path
from typing import Any

import numpy as np
from PIL.PngImagePlugin import PngImageFile

from boxnet.annotations.formats.album import Album
from boxnet.annotations.formats.drawing import Entry
from boxnet.annotations.formats.geometry import rectangle, spanning
from boxnet.imaging.image import MAX_MASK_PIXELS


def read(path: Path, content: Any, album: Album) -> None:
    """Read the shapes of a file. Its own name counts before ``imagePath``, which renaming leaves stale."""
    size = content.get("imageWidth"), content.get("imageHeight")
    if drawing := album.open_beside(path, content.get("imagePath") or "", size=size):
        for number, shape in drawing.numbered(content["shapes"]):
            with drawing.entry(f"shape {number}") as entry:
                entry.label, entry.group = shape.get("label"), shape.get("group_id")
                _read_shape(shape, entry)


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
    elif kind in ("line", "linestrip", "points"):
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
