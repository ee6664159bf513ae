"""Results in the form that each client asks for."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import PIL.Image

from boxnet.annotations import Shape
from boxnet.apps.polygons import paint
from boxnet.apps.server.asap import write_asap
from boxnet.apps.server.client_grid import ClientGrid
from boxnet.apps.server.uploads import temporary
from boxnet.errors import BoxNetError
from boxnet.imaging import Image
from boxnet.imaging.names import format_of

MAX_LABELS = 255
_VOLUME_SUFFIXES = (".nrrd", ".nii", ".nii.gz", ".mha")


def blank(image: Image) -> np.ndarray:
    """An empty mask of classes."""
    if image.is_slide:
        raise BoxNetError(f"{image.stem}: a slide is too large for a mask; ask for a region's polygons, as QuPath does")
    return np.zeros((image.depth, image.height, image.width), np.uint8)


def painted(image: Image, polygons: Sequence[Shape], labels: Sequence[str]) -> np.ndarray:
    """The mask of classes of some polygons."""
    mask = blank(image)
    for index in {shape.index for shape in polygons}:
        shapes = [shape for shape in polygons if shape.index == index]
        classes = np.array([0, *(labels.index(shape.label) + 1 for shape in shapes)], np.uint8)
        mask[index] = classes[paint(shapes, mask.shape[1:])]
    return mask


def mask_file(mask: np.ndarray, grid: ClientGrid, request: Mapping[str, Any]) -> Path:
    """The format that was asked for. Otherwise PNG for a picture, as CVAT needs, and NRRD for all else."""
    is_picture = format_of(grid.image.path) in ("picture", "tiff") and not grid.image.is_volume
    suffix = request.get("result_extension") or (".png" if is_picture else ".nrrd")
    if suffix in _VOLUME_SUFFIXES:
        return grid.write(mask, suffix, compress=request.get("result_compress") is not False)
    if suffix != ".png" or grid.image.is_volume:
        raise BoxNetError(f"a mask cannot be sent as {suffix!r}: use {', '.join(_VOLUME_SUFFIXES)} or, in 2D, .png")
    path = temporary(suffix)
    PIL.Image.fromarray(mask[0]).save(path)
    return path


def asap_file(polygons: Iterable[Shape], labels: Sequence[str]) -> Path:
    path = temporary(".xml")
    path.write_bytes(write_asap(polygons, labels).encode("ascii", "xmlcharrefreplace"))
    return path


def contours(polygons: Iterable[Shape]) -> list[dict[str, Any]]:
    """MONAI Label's JSON for polygons, which CVAT's detector reads. The first pixel spans 0 to 1."""
    rings = defaultdict(list)
    for shape in polygons:
        rings[shape.label].append((shape.points + 0.5).tolist())
    return [{"annotation": {"elements": [{"label": label, "contours": found} for label, found in rings.items()]}}]
