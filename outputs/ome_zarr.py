"""OME-Zarr 0.5: an image with its objects and its classes as labels. Of a slide, the objects alone."""

from collections.abc import Callable
from itertools import product
from math import isfinite
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.imaging import Image
from boxnet.imaging.extras import require
from boxnet.imaging.grid import Area, cut
from boxnet.outputs.segmentation import Segmentation, as_slices
from boxnet.outputs.tables import MICROSCOPIC, channel_names

VERSION = "0.5"
SIDE = 2048  # of what is written at once, and at most of the coarsest level
_COLOURS = ("FF0000", "00FF00", "0000FF", "00FFFF", "FF00FF", "FFFF00")


def check(image: Image) -> None:
    """Raise unless zarr is installed."""
    require("zarr", "zarr", "OME-Zarr")


def write(folder: Path, marker: Path, segmentation: Segmentation) -> None:
    """Write the group whose ``zarr.json`` is ``marker``."""
    import zarr

    root, image = zarr.create_group(marker.parent), segmentation.image.unselected
    kinds, id_type = (
        segmentation.classes.astype(np.uint16),
        np.uint16 if len(segmentation.classes) <= 2**16 else np.uint32,
    )
    names = [{"label-value": number, "class": label} for number, label in enumerate(segmentation.labels, 1) if label]
    layers = {
        "objects": (lambda area: segmentation.ids(area).astype(id_type), {}),
        "classes": (lambda area: kinds[segmentation.ids(area)], {"properties": names}),
    }
    if image.is_slide:
        _write_pyramid(root, image.stem, image, layers["objects"][0], {"image-label": {}})
        return
    pixels = np.moveaxis(image.read(), -1, 0)
    _write_pyramid(root, image.stem, image, lambda area: pixels[:, :, *as_slices(area)], _rendering(image))
    labels = root.create_group("labels", attributes={"ome": {"version": VERSION, "labels": list(layers)}})
    for name, (read, more) in layers.items():
        _write_pyramid(labels.create_group(name), name, image, read, {"image-label": more})


def _write_pyramid(
    group: Any, name: str, image: Image, read: Callable[[Area], np.ndarray], more: dict[str, Any]
) -> None:
    """``read`` gives (slices, rows, columns), perhaps after an axis of channels. Levels halve, without averaging."""

    def values(area: Area) -> np.ndarray:
        return read(area) if image.is_volume else read(area)[..., 0, :, :]

    first = values((range(1), range(1)))
    axes, lengths = _axes(image, first.ndim)
    chunk = (32, 256, 256) if image.is_volume else (SIDE // 2, SIDE // 2)
    datasets = []
    for level in range(((max(image.size) - 1) // SIDE).bit_length() + 1):
        step = 2**level
        rows, columns = range(0, image.height, step), range(0, image.width, step)
        shape = (*first.shape[:-2], len(rows), len(columns))
        chunks = tuple(map(min, shape, (1, *chunk)[-len(shape) :], strict=True))
        names = [axis["name"] for axis in axes]
        array = group.create_array(str(level), shape=shape, chunks=chunks, dtype=first.dtype, dimension_names=names)
        for area in product(cut(range(len(rows)), SIDE), cut(range(len(columns)), SIDE)):
            down, across = as_slices((area[0], area[1]))
            array[..., down, across] = values((rows[down], columns[across]))
        scale = [*lengths[:-2], lengths[-2] * step, lengths[-1] * step]
        datasets.append({"path": str(level), "coordinateTransformations": [{"type": "scale", "scale": scale}]})
    multiscales = [{"name": name, "axes": axes, "datasets": datasets}]
    group.attrs["ome"] = {"version": VERSION, "multiscales": multiscales, **more}


def _axes(image: Image, count: int) -> tuple[list[dict[str, str]], list[float]]:
    """``count`` axes, and the length of a pixel along each."""
    names = "zyx" if image.is_volume else "yx"
    lengths, unit = [1.0] * len(names), {}
    if image.spacing and all(map(isfinite, spacing := image.spacing[: len(names)])):
        factor, name = (1000, "micrometer") if spacing[0] < MICROSCOPIC else (1, "millimeter")
        lengths, unit = [factor * length for length in spacing[::-1]], {"unit": name}
    axes = [{"name": "c", "type": "channel"}, *({"name": name, "type": "space", **unit} for name in names)]
    return axes[-count:], [1.0, *lengths][-count:]


def _rendering(image: Image) -> dict[str, Any]:
    """Each channel's name, colour and contrast."""
    channels = []
    for index, name in enumerate(channel_names(image)):
        values = image.read()[..., index]
        low = float(values.min())
        high = max(float(values.max()), low + 1e-6)
        start, end = (0, 255) if image.is_colour and image.dtype == np.uint8 else (low, high)
        colour = "FFFFFF" if image.channels == 1 else _COLOURS[index % len(_COLOURS)]
        window = {"min": min(low, start), "max": max(high, end), "start": start, "end": end}
        channels.append({"label": name, "color": colour, "active": True, "window": window})
    return {"omero": {"channels": channels}}
