"""Turning a volume so that its axes point the way another's do."""

from dataclasses import dataclass
from itertools import permutations

import numpy as np

from boxnet.imaging.geometry import Spacing, voxel_size
from boxnet.imaging.image import Image

_LETTERS = "LRPAIS"  # the negative and positive end of each axis of RAS space


def axis_codes(image: Image) -> str | None:
    """Where x, y and the slices point most nearly, such as "RAS"; None if the image has no anatomical position."""
    if image.affine is None:
        return None
    cosines = image.affine[:3, :3] / voxel_size(image.affine)
    nearest = max(permutations(range(3)), key=lambda order: np.abs(cosines[list(order), [0, 1, 2]]).sum())
    return "".join(_LETTERS[2 * world + int(cosines[world, axis] > 0)] for axis, world in enumerate(nearest))


@dataclass(frozen=True)
class Reorientation:
    """A transposition and flips of (slices, rows, columns, ...) arrays. Results are views, with no resampling.

    Attributes:
        order: for each of the first three axes of the result, the source's axis.
        flips: the axes of the result that are reversed.
    """

    order: tuple[int, ...] = (0, 1, 2)
    flips: tuple[int, ...] = ()

    def apply(self, array: np.ndarray) -> np.ndarray:
        """The image's array in the wanted orientation."""
        return np.flip(np.moveaxis(array, self.order, (0, 1, 2)), self.flips)

    def undo(self, array: np.ndarray) -> np.ndarray:
        """An array in the wanted orientation, back on the image's grid."""
        return np.moveaxis(np.flip(array, self.flips), (0, 1, 2), self.order)

    def spacing(self, spacing: Spacing | None) -> Spacing | None:
        """The image's spacing along x, y and the slices of what ``apply`` gives."""
        if spacing is None:
            return None
        z, y, x = (spacing[2 - axis] for axis in self.order)
        return x, y, z
