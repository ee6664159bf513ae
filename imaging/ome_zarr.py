"""OME-Zarr 0.1 to 0.5 in a local folder, through zarr."""

from math import nan, prod
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.files import read_json
from boxnet.imaging.axes import arrange, extent
from boxnet.imaging.extras import require
from boxnet.imaging.geometry import as_spacing, millimetres
from boxnet.imaging.image import MAX_BYTES
from boxnet.imaging.scenes import Scene, SceneFile, Window, other_axes

_BY_TYPE = {"time": "T", "channel": "C"}
_MOST_CHUNKS = 250_000  # in one volume; zarr takes a minute to ask for as many


def attributes(folder: Path) -> dict[str, Any]:
    """The OME metadata of a group; empty if it has none."""
    if (folder / "zarr.json").is_file():
        content = read_json(folder / "zarr.json")
        content = content.get("attributes", {}) if isinstance(content, dict) else {}
    else:
        content = read_json(folder / ".zattrs") if (folder / ".zattrs").is_file() else {}
    content = content.get("ome", content) if isinstance(content, dict) else {}
    return content if isinstance(content, dict) else {}


def load(path: Path) -> SceneFile:
    zarr = require("zarr", "zarr", f"{path}: OME-Zarr")
    metadata = attributes(path)
    if "multiscales" not in metadata:
        raise BoxNetError(f"{path}: is not an OME-Zarr image: its metadata has no 'multiscales'")
    pyramid = metadata["multiscales"][0]
    group = zarr.open_group(zarr.storage.LocalStore(path, read_only=True), mode="r")
    arrays = [group[level["path"]] for level in pyramid["datasets"]]
    axes = [axis if isinstance(axis, dict) else {"name": axis} for axis in pyramid.get("axes", "tczyx")]
    letters = [_BY_TYPE.get(axis.get("type", ""), axis["name"].upper()) for axis in axes]
    sizes = dict(zip(letters, arrays[0].shape, strict=True))
    kept = "".join(letter for letter in letters if letter in tuple("CZYX"))
    shape = extent([sizes[letter] for letter in kept], kept)

    def read(frame: int, level: int = 0, window: Window | None = None) -> np.ndarray:
        choice: dict[str, Any] = dict.fromkeys(kept, slice(None)) | {"T": frame}
        if window:
            left, top, width, height = window
            choice |= {"X": slice(left, left + width), "Y": slice(top, top + height)}
        return arrange(arrays[level][tuple(choice.get(letter, 0) for letter in letters)], kept)

    scales = np.ones(len(axes))
    for holder in (pyramid["datasets"][0], pyramid):
        for step in holder.get("coordinateTransformations", ()):
            scales *= step.get("scale", 1)
    lengths = dict(zip(letters, scales * [millimetres(axis.get("unit")) for axis in axes], strict=True))
    names = [str(channel.get("label") or "") for channel in metadata.get("omero", {}).get("channels", ())]
    colour_names = "".join(name[:1] for name in names).casefold() == "rgb" and len(names[0]) in (1, 3)
    scene = Scene(
        name="",
        frames=sizes.get("T", 1),
        extent=shape,
        dtype=arrays[0].dtype,
        spacing=as_spacing(lengths.get(letter, nan) for letter in "XYZ"),
        channel_names=names,
        is_rgb=arrays[0].dtype == np.uint8 and (colour_names or not any(names)),
        read=read,
        read_window=lambda frame, level, window: read(frame, level, window)[0],
        reduced=[(array.shape[letters.index("X")], array.shape[letters.index("Y")]) for array in arrays[1:]],
        refusal=other_axes(sizes, "TCZYX") or _chunk_refusal(arrays[0], letters),
    )
    return SceneFile([scene], group.store.close)


def _chunk_refusal(array: Any, letters: list[str]) -> str:
    """Chunks are read whole, and one at a time, so neither huge nor tiny ones will do."""
    if prod(array.chunks) * array.dtype.itemsize > MAX_BYTES:
        return f"its chunks are over the limit of {MAX_BYTES >> 30} GB"
    is_plane = dict(zip(letters, array.shape, strict=True)).get("Z", 1) == 1
    read_at_once = [
        1 if letter == "T" else min(length, 4096) if is_plane else length
        for letter, length in zip(letters, array.shape, strict=True)
    ]
    if prod(-(-length // side) for length, side in zip(read_at_once, array.chunks, strict=True)) > _MOST_CHUNKS:
        return f"is split into over {_MOST_CHUNKS:,} chunks; save it with larger ones"
    return ""
