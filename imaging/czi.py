"""Zeiss CZI, through czifile. The tiles of a mosaic are laid where the file says, as one scene."""

from collections.abc import Iterator
from math import nan
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.imaging.axes import arrange, extent
from boxnet.imaging.extras import require
from boxnet.imaging.geometry import as_spacing
from boxnet.imaging.scenes import Scene, SceneFile, Window, other_axes, scene_file


def load(path: Path) -> SceneFile:
    czifile = require("czifile", "microscopy", f"{path}: CZI")
    return scene_file(czifile.CziFile(path, squeeze=False), _scenes)


def _scenes(file: Any) -> Iterator[Scene]:
    def listed(place: str) -> list[Any]:
        return [] if file.xml_element is None else file.xml_element.findall(place)

    names = {scene.get("Index"): scene.get("Name", "") for scene in listed(".//Dimensions/S/Scenes/Scene")}
    # Either list may lack the names, and their ids need not agree, so they pair by position.
    lists = listed(".//Information/Image/Dimensions/Channels/Channel"), listed(".//DisplaySetting/Channels/Channel")
    own, shown = ([channel.get("Name") or channel.findtext("Name", "") for channel in each] for each in lists)
    channels = own if all(own) and own else shown if any(shown) else own
    for number, image in file.scenes.items():
        yield _scene(file, image, names.get(str(number), ""), channels)


def _scene(file: Any, image: Any, name: str, channels: list[str]) -> Scene:
    sizes, starts = image.sizes, dict(zip(image.dims, image.start, strict=True))
    levels = image.levels

    def read(frame: int, level: int = 0, window: Window | None = None) -> np.ndarray:
        choice: dict[str, Any] = {"T": starts["T"] + frame} if "T" in sizes else {}
        if window:
            left, top, *_ = levels[level].bbox
            choice["roi"] = left + window[0], top + window[1], *window[2:]
        part = levels[level](**choice)
        _check_tiles(file, part)
        return arrange(part.asarray(maxworkers=1), _axes(part.dims))

    first = starts.get("C", 0)
    return Scene(
        name=name,
        frames=sizes.get("T", 1),
        extent=extent([1 if axis == "T" else length for axis, length in sizes.items()], _axes(image.dims)),
        dtype=image.dtype,
        spacing=as_spacing(1e3 * image.coord_scales.get(axis, nan) for axis in "XYZ"),
        channel_names=channels[first : first + sizes.get("C", 1)],
        is_rgb=sizes.get("S") == 3,
        read=read,
        read_window=lambda frame, level, window: read(frame, level, window)[0],
        reduced=[(level.sizes["X"], level.sizes["Y"]) for level in levels[1:]],
        refusal=other_axes(sizes, "TCZYXS"),
    )


def _check_tiles(file: Any, image: Any) -> None:
    """czifile would leave a tile black if it is not where the file's directory says."""
    import czifile

    if any(czifile.CziSegment(file, entry.file_position).sid != "ZISRAWSUBBLOCK" for entry in image.directory_entries):
        raise ValueError("one of its tiles is damaged")


def _axes(dims: tuple[str, ...]) -> str:
    return "".join(axis if axis in "YX" else "C" if axis in "CS" else "Z" for axis in dims)
