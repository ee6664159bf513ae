"""Nikon ND2, through nd2. Each stage position is a scene."""

from collections.abc import Iterator
from functools import partial
from math import nan
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.imaging.extras import require
from boxnet.imaging.geometry import as_spacing
from boxnet.imaging.parts import parts
from boxnet.imaging.scenes import Scene, SceneFile, other_axes, scene_file


def load(path: Path) -> SceneFile:
    nd2 = require("nd2", "microscopy", f"{path}: ND2")
    return scene_file(nd2.ND2File(path), lambda file: _scenes(path, file))


def _scenes(path: Path, file: Any) -> Iterator[Scene]:
    sizes, channels = file.sizes, file.metadata.channels or []
    loops = {axis: length for axis, length in sizes.items() if axis not in "CYXS"}
    positions, frames, depth = (sizes.get(axis, 1) for axis in "PTZ")
    parts(path, [positions * frames])  # refuses too many
    height, width, count, samples = sizes.get("Y", 1), sizes.get("X", 1), sizes.get("C", 1), sizes.get("S", 1)
    points: list[Any] = next((loop.parameters.points for loop in file.experiment if loop.type == "XYPosLoop"), [])
    spacing = None
    if channels:
        lengths = zip(channels[0].volume.axesCalibration, channels[0].volume.axesCalibrated, strict=True)
        spacing = as_spacing(microns / 1e3 if is_stated else nan for microns, is_stated in lengths)

    def read(position: int, frame: int) -> np.ndarray:
        pixels = np.empty((depth, height, width, count, samples), file.dtype)
        for index, plane in enumerate(pixels):
            place = {"P": position, "T": frame, "Z": index}
            number = np.ravel_multi_index([place[axis] for axis in loops], tuple(loops.values())) if loops else 0
            stored = file.read_frame(number).reshape(count, height, width, samples)
            plane[:] = stored.transpose(1, 2, 0, 3)[..., ::-1]  # colours are stored blue first
        return pixels.reshape(depth, height, width, -1)

    for position in range(positions):
        yield Scene(
            name=(points[position].name or "") if position < len(points) else "",
            frames=frames,
            extent=(depth, height, width, count * samples),
            dtype=file.dtype,
            spacing=spacing,
            channel_names=[each.channel.name for each in channels],
            is_rgb=samples == 3,
            read=partial(read, position),
            refusal=other_axes(loops, "PTZ"),
        )
