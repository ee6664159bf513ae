"""What CZI, ND2, LIF and OME-Zarr share: a file is a list of scenes, and a frame of one is read when it is needed."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging.axes import Extent
from boxnet.imaging.geometry import Spacing
from boxnet.imaging.image import Image
from boxnet.imaging.open_files import kept_open
from boxnet.imaging.parts import Part, chosen, parts
from boxnet.imaging.slide import LARGEST_ORDINARY, Slide, level

type Window = tuple[int, int, int, int]  # left, top, width and height


@dataclass(frozen=True, eq=False)
class Scene:
    """One field, well or series of a file.

    Attributes:
        read: from a frame's number to its (slices, rows, columns, channels).
        read_window: from a frame, a level and a window to (rows, columns, channels), if the format can do that.
        reduced: the width and height of each level of its pyramid but the first.
        refusal: why it cannot be read; else empty.
    """

    name: str
    frames: int
    extent: Extent
    dtype: np.dtype
    spacing: Spacing | None
    channel_names: Sequence[str]
    is_rgb: bool
    read: Callable[[int], np.ndarray]
    read_window: Callable[[int, int, Window], np.ndarray] | None = None
    reduced: Sequence[tuple[int, int]] = ()
    refusal: str = ""


@dataclass(frozen=True, eq=False)
class SceneFile:
    """An open file."""

    scenes: Sequence[Scene]
    close: Callable[[], Any]


type Loader = Callable[[Path], SceneFile]


def scene_file(file: Any, describe: Callable[[Any], Iterable[Scene]]) -> SceneFile:
    """A library's open ``file`` with its scenes. It is closed if they cannot be described."""
    try:
        return SceneFile(list(describe(file)), file.close)
    except BaseException:
        file.close()
        raise


def other_axes(sizes: Mapping[str, int], known: Iterable[str]) -> str:
    """The refusal of a scene that has an axis with no place in an image, such as rotations or phases; else empty."""
    unknown = [(axis, length) for axis, length in sizes.items() if length > 1 and axis not in set(known)]
    return next((f"holds {length} images along its {axis} axis; process or split it" for axis, length in unknown), "")


def scene_parts(path: Path, load: Loader) -> list[Part]:
    """The images of a file."""
    with kept_open(path, load) as file:
        return parts(path, [scene.frames for scene in file.scenes])


def open_scene(path: Path, load: Loader) -> Image:
    """One image of a file. A large plane that can be read by window is a slide."""
    with kept_open(path, load) as file:
        number, frame = chosen(path, [scene.frames for scene in file.scenes])
        scene = file.scenes[number]
    if scene.refusal:
        raise BoxNetError(f"{path}: {scene.refusal}")
    depth, height, width, _ = scene.extent
    is_slide = scene.read_window and depth == 1 and width * height > LARGEST_ORDINARY
    return (_SceneSlide if is_slide else _SceneImage)(path, load, scene, number, frame)


class _SceneImage(Image):
    mask_suffix = ".tif"

    def __init__(self, path: Path, load: Loader, scene: Scene, number: int, frame: int) -> None:
        super().__init__(path, scene.extent, scene.dtype, spacing=scene.spacing)
        self._load, self._number, self._frame = load, number, frame
        self.is_rgb, self.scene_name = scene.is_rgb, scene.name
        if len(scene.channel_names) == self.channels and any(scene.channel_names) and not self.is_colour:
            self.channel_names = tuple(name.strip() for name in scene.channel_names)

    def _decode(self) -> np.ndarray:
        with kept_open(self.path, self._load) as file:
            pixels = file.scenes[self._number].read(self._frame)
        if pixels.shape[3] != self.channels:
            raise BoxNetError(f"{self.path}: its pixels do not match its header")
        return pixels

    def save_mask(self, path: Path, values: np.ndarray) -> None:
        from boxnet.imaging.tiff import save_tiff

        save_tiff(path, values, self)


class _SceneSlide(Slide, _SceneImage):
    def __init__(self, path: Path, load: Loader, scene: Scene, number: int, frame: int) -> None:
        super().__init__(path, load, scene, number, frame)
        self.levels = [level(self.size, size) for size in (self.size, *scene.reduced)]

    def _region(self, level: int, left: int, top: int, width: int, height: int) -> np.ndarray:
        with kept_open(self.path, self._load) as file:
            read = file.scenes[self._number].read_window
            assert read
            return read(self._frame, level, (left, top, width, height))
