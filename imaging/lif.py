"""Leica LIF, through liffile. Each series is a scene, as is each tile of a mosaic that has not been merged."""

import re
from collections.abc import Iterator
from itertools import product
from math import nan, prod
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.imaging.axes import arrange, extent
from boxnet.imaging.extras import require
from boxnet.imaging.geometry import as_spacing
from boxnet.imaging.parts import parts
from boxnet.imaging.scenes import Scene, SceneFile, other_axes, scene_file

_LETTERS = {"X": "X", "Y": "Y", "Z": "Z", "C": "C", "S": "C", "λ": "C", "Λ": "C"}  # a spectrum's steps are channels


def load(path: Path) -> SceneFile:
    liffile = require("liffile", "microscopy", f"{path}: LIF")
    return scene_file(liffile.LifFile(path), lambda file: _scenes(path, file))


def _scenes(path: Path, file: Any) -> Iterator[Scene]:
    images = [image for image in file.images if not image.is_flim]
    parts(path, [image.sizes.get("M", 1) * image.sizes.get("T", 1) for image in images])  # refuses too many
    for image in images:
        for tile in range(image.sizes.get("M", 1)):
            yield _scene(image, tile)


def _scene(image: Any, tile: int) -> Scene:
    sizes = image.sizes
    own = {axis: length for axis, length in sizes.items() if axis in _LETTERS}
    axes = "".join(_LETTERS[axis] for axis in own)
    is_whole = image.memory_block.size >= prod(sizes.values()) * image.dtype.itemsize
    coords = image.coords if is_whole else {}

    def read(frame: int) -> np.ndarray:
        fixed = {axis: index for axis, index in (("T", frame), ("M", tile)) if axis in sizes}
        outer = [axis for axis in own if axis not in image.frames.frame_dims]
        places = (dict(zip(outer, place, strict=True)) for place in product(*(range(own[axis]) for axis in outer)))
        return arrange(np.reshape([image.frame(**fixed, **place) for place in places], tuple(own.values())), axes)

    refusal = "" if is_whole else "its pixels are missing or cut short"
    if not {"X", "Y"} <= sizes.keys():
        refusal = f"its series {image.name!r} is a scan of lines or depths, with no x-y plane"
    return Scene(
        name=f"{image.name} {tile}" if "M" in sizes else image.name,
        frames=sizes.get("T", 1),
        extent=extent(tuple(own.values()), axes),
        dtype=image.dtype,
        spacing=as_spacing(1e3 * abs(coords[axis][1] - coords[axis][0]) if axis in coords else nan for axis in "XYZ"),
        channel_names=_channel_names(coords),
        is_rgb=sizes.get("S") == 3,
        read=read,
        refusal=refusal or other_axes(sizes, [*_LETTERS, "T", "M"]),
    )


def _channel_names(coords: dict[str, np.ndarray]) -> list[str]:
    """The dyes, or the wavelengths of a spectrum. liffile makes up "Ch0" where the file names none."""
    if "C" in coords:
        return ["" if re.fullmatch(r"Ch\d+", name) else name for name in coords["C"].tolist()]
    return [f"{1e9 * length:.0f} nm" for length in coords.get("λ", coords.get("Λ", ()))]
