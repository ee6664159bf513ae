"""Laying a mask on another file's voxels, by where both say that they are in space."""

from dataclasses import dataclass, field
from itertools import permutations, product
from typing import Self

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging.axes import LPS_TO_RAS
from boxnet.imaging.geometry import affine_of, is_placement, unsheared, voxel_size
from boxnet.imaging.image import Image
from boxnet.imaging.notices import say_once
from boxnet.imaging.orientation import Reorientation, axis_codes

TOLERANCE = 0.25  # how far a mask's voxel may lie from the one that it stands for, in voxels
_SLIVER = 0.25  # of an axis: grids that share no more meet by accident, as mirror images do at the origin
_NEARLY_THE_SAME = 0.6  # of each axis. A scan that is centred on the origin shares half with a default grid.
# What nibabel, ITK and MATLAB write for an array that was given no geometry.
_DEFAULTS = (np.eye(4), LPS_TO_RAS, affine_of(np.eye(3), np.ones(3)))


@dataclass(frozen=True)
class Placement:
    """How a mask's (slices, rows, columns) lie on a target's. Nothing is resampled.

    Attributes:
        turn: from the mask's axes to the target's.
        start: the target's index of the turned mask's first voxel.
    """

    turn: Reorientation = field(default_factory=Reorientation)
    start: tuple[int, ...] = (0, 0, 0)

    @classmethod
    def between(cls, mask: Image, target: Image) -> Self:
        """Raises ``BoxNetError``, with both grids, if the mask's voxels are not voxels of the target."""
        same_size, by_index = shape_of(mask) == shape_of(target), cls()
        if mask.segments and shape_of(mask) == (1, 1, 1):  # how Slicer saves empty segments
            return by_index
        if mask.affine is None or target.affine is None:
            if same_size:
                return by_index
            raise _misfit(mask, target)
        if same_size and any(cls._of(mask, mask.affine, grid) == by_index for grid in _grids(target)):
            return by_index
        fits = (cls._of(mask, own, grid) for own in _grids(mask) for grid in _grids(target))
        found = next((fit for fit in fits if fit and fit._shares(mask, target).min() > _SLIVER), None)
        if same_size and _lacks_position(mask, target):
            # A default affine is also a possible one. It is believed if that makes the two nearly the same block.
            both_default = has_default_affine(mask) and has_default_affine(target)
            if not found or both_default or found._shares(mask, target).min() < _NEARLY_THE_SAME:
                return by_index
            say_once(mask.path.parent, "masks whose origin or axes differ from their partner's are placed by position")
        if not found:
            raise _misfit(mask, target)
        return found

    @classmethod
    def _of(cls, mask: Image, own: np.ndarray, grid: np.ndarray) -> Self | None:
        """The turn and shift that take each corner of the mask to where the two affines put it, if there are any."""
        matrix = (np.linalg.inv(grid) @ own)[np.ix_([2, 1, 0], [2, 1, 0, 3])]  # in the arrays' order of axes
        last = np.array(shape_of(mask)) - 1
        corners = np.array(list(product((0, 1), repeat=3))) * last
        places = corners @ matrix[:, :3].T + matrix[:, 3]
        start = places.min(0).round()
        for order in permutations(range(3)):
            flipped = np.array([matrix[axis, source] * last[source] < 0 for axis, source in enumerate(order)])
            turned = np.where(flipped, (last - corners)[:, order], corners[:, order])
            if np.abs(turned + start - places).max() < TOLERANCE:
                return cls(Reorientation(order, tuple(np.flatnonzero(flipped).tolist())), tuple(map(int, start)))
        return None

    def stop(self, mask: Image) -> np.ndarray:
        """The target's index just past the turned mask's last voxel."""
        return np.take(shape_of(mask), self.turn.order) + self.start

    def _shares(self, mask: Image, target: Image) -> np.ndarray:
        """How much the two share of each axis, of whichever is the shorter."""
        shared = np.minimum(self.stop(mask), shape_of(target)) - np.maximum(self.start, 0)
        return shared / np.minimum(self.stop(mask) - self.start, shape_of(target))

    def apply(self, values: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
        """The mask's array on the target's grid of ``shape``: cut where it sticks out, and 0 where it falls short."""
        turned = self.turn.apply(values)
        if turned.shape == shape and not any(self.start):
            return np.ascontiguousarray(turned)
        placed = np.zeros(shape, values.dtype)
        part = turned[tuple(slice(max(-at, 0), length - at) for at, length in zip(self.start, shape, strict=True))]
        placed[tuple(slice(max(at, 0), max(at, 0) + n) for at, n in zip(self.start, part.shape, strict=True))] = part
        return placed


def check_grid(mask: Image, other: Image) -> None:
    """Refuse two files whose voxels do not correspond as they are stored."""
    if Placement.between(mask, other) != Placement() or shape_of(mask) != shape_of(other):
        raise _misfit(mask, other)


def _misfit(mask: Image, target: Image) -> BoxNetError:
    if mask.affine is None or target.affine is None:
        return BoxNetError(f"{mask.path}: has {_size(mask)} pixels, but {target.path} has {_size(target)}")
    return BoxNetError(
        f"{mask.path}: its grid ({_describe(mask)}) does not fit that of {target.path} ({_describe(target)}); "
        "resample one onto the other"
    )


def shape_of(image: Image) -> tuple[int, int, int]:
    """Slices, rows and columns."""
    return image.depth, image.height, image.width


def has_default_affine(image: Image) -> bool:
    """Whether the affine is one that a library fills in, so that it states neither position nor spacing."""
    return image.affine is not None and any(np.allclose(image.affine, default) for default in _DEFAULTS)


def _lacks_position(mask: Image, target: Image) -> bool:
    """Whether either affine is a default, or holds only a spacing that does not contradict the other's."""
    assert mask.affine is not None and target.affine is not None
    agree = not mask.is_volume or np.allclose(mask.affine[:3, :3], target.affine[:3, :3], atol=1e-3)
    only_spacing = (np.allclose(affine, np.diag(affine.diagonal())) for affine in (mask.affine, target.affine))
    return has_default_affine(mask) or has_default_affine(target) or (agree and any(only_spacing))


def _grids(image: Image) -> list[np.ndarray]:
    """The file's affine, then those that ITK and Slicer may have seen in it, and so given to a mask."""
    assert image.affine is not None
    usable = [image.qform] if image.qform is not None and is_placement(image.qform) else []
    return [image.affine, *usable, unsheared(image.affine)]


def _size(image: Image) -> str:
    return "×".join(map(str, (*image.size, image.depth)[: 2 + image.is_volume]))


def _describe(image: Image) -> str:
    assert image.affine is not None
    steps = "×".join(f"{length:.4g}" for length in voxel_size(image.affine))
    origin = ", ".join(f"{length + 0:.5g}" for length in image.affine[:3, 3])
    tilt = np.degrees(np.arccos(min(np.abs(image.affine[:3, :3] / voxel_size(image.affine)).max(0).min(), 1)))
    axes = f"axes {axis_codes(image)}" + f" tilted {tilt:.1f}°" * bool(tilt > 0.05)
    return f"{_size(image)} voxels of {steps} mm, {axes}, origin {origin}"
