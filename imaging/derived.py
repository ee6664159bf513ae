"""Images that show other images' pixels: some of their channels, several files as one, or one plane laid flat."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging.geometry import as_spacing
from boxnet.imaging.image import Image
from boxnet.imaging.placement import check_grid

type Channels = Sequence[str | int]
# The attributes for which ``Image`` has a default, which would hide the source's.
_INHERITED = (
    *("is_slide", "is_lossy", "is_turned", "is_rgb", "channel_names"),
    *("mask_suffix", "other_files", "qform", "segments", "scene_name"),
)


class _Derived(Image):
    """What is not set here, such as a slide's levels or a series' files, is the source's."""

    def __init__(self, source: Image) -> None:
        self._source = source
        for name in _INHERITED:
            setattr(self, name, getattr(source, name))

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._source, name)


class _Selection(_Derived):
    def __init__(self, source: Image, indices: list[int]) -> None:
        super().__init__(source)
        self.selection, self.channels, self.is_rgb = tuple(indices), len(indices), False
        self.channel_names = tuple(source.channel_names[index] for index in indices) if source.channel_names else ()

    @property
    def unselected(self) -> Image:
        return self if self._source.time_doubt else self._source

    def _decode(self) -> np.ndarray:
        return self._source.read()[..., self.selection]

    def _window(self, left: int, top: int, width: int, height: int, index: int, size: tuple[int, int]) -> np.ndarray:
        if self.is_slide:
            return self._source._window(left, top, width, height, index, size)[..., self.selection]
        return super()._window(left, top, width, height, index, size)

    def save_mask(self, path: Path, values: np.ndarray) -> None:
        self._source.save_mask(path, values)


class Combined(_Derived):
    """An image with a file for each channel. Its masks follow the first."""

    def __init__(self, channels: Sequence[tuple[str, Image]]) -> None:
        self._parts = [part for _, part in channels]
        super().__init__(first := self._parts[0])
        for part in self._parts[1:]:
            check_grid(part, first)
        self.channel_names = tuple(name for name, part in channels for _ in range(part.channels))
        self.channels, self.is_rgb = len(self.channel_names), False
        self.dtype = np.result_type(*(part.dtype for part in self._parts))
        self.other_files = tuple(part.path for part in self._parts[1:])

    def _decode(self) -> np.ndarray:
        return np.concatenate([part.read() for part in self._parts], axis=3)

    def save_mask(self, path: Path, values: np.ndarray) -> None:
        self._source.save_mask(path, values)


class _Flat(_Derived):
    def __init__(self, source: Image) -> None:
        super().__init__(source)
        order = [0, 2, 1] if source.height == 1 else [1, 2, 0]
        self.width, self.height, self.depth = ((*source.size, source.depth)[axis] for axis in order)
        self.spacing = source.spacing and as_spacing(source.spacing[axis] for axis in order)
        self.affine, self.qform = (
            None if affine is None else affine[:, [*order, 3]] for affine in (source.affine, source.qform)
        )
        self.time_doubt = source.time_doubt

    def _decode(self) -> np.ndarray:
        return self._source._decode().reshape(1, self.height, self.width, -1)

    def save_mask(self, path: Path, values: np.ndarray) -> None:
        source = self._source
        source.save_mask(path, values.reshape(source.depth, source.height, source.width))


def laid_flat(image: Image) -> Image:
    """A volume that is one voxel wide or high, such as one coronal slice, as the 2D image that it is."""
    return _Flat(image) if image.is_volume and min(image.size) == 1 < max(image.size) else image


def with_channels(image: Image, channels: Channels) -> Image:
    """Some channels of ``image``, in the order given: by name in any letter case, or by number from 1."""
    indices = [_index(image, channel, alone=len(channels) == 1) for channel in channels]
    chosen = image if indices == list(range(image.channels)) else _Selection(image, indices)
    chosen.has_chosen_channels = True
    return chosen


def _index(image: Image, channel: str | int, *, alone: bool) -> int:
    names = image.channel_names or (("red", "green", "blue") if image.is_colour else ())
    wanted = str(channel).strip().casefold()
    named = [index for index, name in enumerate(names) if name.casefold() == wanted]
    is_number = wanted.isdecimal() and 1 <= int(wanted) <= image.channels
    if is_number and (isinstance(channel, int) or not named):
        return int(wanted) - 1
    if len(named) == 1:
        return named[0]
    if alone and image.channels == 1 and not names and not wanted.lstrip("-").isdecimal():
        return 0  # a channel that was saved on its own has usually lost its name
    listed = ", ".join(f"{number} {name}".strip() for number, name in enumerate(names, 1))
    has = f"its channels are {listed}" if names else f"it has {image.channels}, without names, numbered from 1"
    raise BoxNetError(f"{image.path}: has {'more than one' if named else 'no'} channel {str(channel)!r}; {has}")
