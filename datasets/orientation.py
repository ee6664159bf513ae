"""Turning a volume to the orientation of the training set: one rule for training, clicks and prediction."""

from itertools import permutations, product

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging import Image, Reorientation, axis_codes
from boxnet.imaging.geometry import voxel_size

THICK = 1.5  # times the finest spacing, from which slices are thick
_DIRECTIONS = dict(zip("RASLPI", np.r_[np.eye(3), -np.eye(3)], strict=True))


def turn_to(image: Image, codes: str | None, *, clicked: bool = False) -> Reorientation:
    """The transposition and flips that bring the axes of ``image`` nearest to ``codes``, such as "RAS".

    Slices stay in their plane if they are thick, or if they are ``clicked``. The result is never a mirror image.
    """
    if not codes or image.affine is None or not image.is_volume or axis_codes(image) == codes:
        return Reorientation()
    wanted = np.array([_DIRECTIONS.get(letter, np.zeros(3)) for letter in reversed(codes)])
    if len(codes) != 3 or not np.linalg.det(wanted):
        raise BoxNetError(f"{codes!r} is not an orientation: it needs one each of L or R, P or A, and I or S")
    steps = voxel_size(image.affine)[::-1]  # in the order of an array's axes: slices, rows, columns
    own = image.affine[:3, 2::-1].T / steps[:, None]
    slice_axis = 0 if clicked else int(steps.argmax()) if steps.max() > THICK * np.median(steps) else None
    fits = {}
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        turned = own[list(order)] * np.array(signs)[:, None]
        if slice_axis in (None, order[0]) and np.linalg.det(turned) * np.linalg.det(wanted) > 0:
            flips = tuple(axis for axis in range(3) if signs[axis] < 0)
            fits[Reorientation(order, flips)] = (turned * wanted).sum()
    return max(fits, key=fits.__getitem__)


def plane_matrix(turn: Reorientation) -> np.ndarray:
    """From a step (x, y) in a turned slice to the same step in the stored one. The slices must keep their plane."""
    flips = np.diag([-1.0 if axis in turn.flips else 1.0 for axis in (2, 1)])
    return flips[::-1] if turn.order[1] == 2 else flips


class Turned(Image):
    """A volume with its axes in another order and direction."""

    def __init__(self, image: Image, turn: Reorientation) -> None:
        self._source, self._turn = image, turn
        lengths = image.depth, image.height, image.width
        depth, height, width = (lengths[axis] for axis in turn.order)
        extent, spacing = (depth, height, width, image.channels), turn.spacing(image.spacing)
        super().__init__(image.path, extent, image.dtype, spacing=spacing)
        self.channel_names, self.has_chosen_channels = image.channel_names, image.has_chosen_channels

    @property
    def is_colour(self) -> bool:
        return self._source.is_colour

    def _decode(self) -> np.ndarray:
        return self._turn.apply(self._source.read())
