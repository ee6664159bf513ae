"""Spacings in millimetres, from the units and matrices that files state."""

from collections.abc import Iterable
from math import inf, nan

import numpy as np

type Spacing = tuple[float, float, float]

_UNITS = {
    1e-7: ("å", "angstrom"),
    1e-6: ("nm", "nanometer", "nanometre"),
    1e-3: ("um", "µm", "μm", "\\u00b5m", "micron", "micrometer", "micrometre"),
    1.0: ("mm", "millimeter", "millimetre"),
    10.0: ("cm", "centimeter", "centimetre"),
    1e3: ("m", "meter", "metre"),
}


def millimetres(unit: object) -> float:
    """The length of a named unit, or nan for one that measures no specimen, such as "pixel" or "inch"."""
    name = str(unit).strip().lower().removesuffix("s")
    return next((length for length, names in _UNITS.items() if name in names), nan)


def as_spacing(lengths: Iterable[float]) -> Spacing | None:
    """Two or three lengths as a spacing: None unless x and y are usable, with nan for an unusable third."""
    x, y, z = (float(length) if 0 < length < inf else nan for length in [*lengths, nan, nan, nan][:3])
    return None if np.isnan(x + y) else (x, y, z)


def voxel_size(affine: np.ndarray) -> np.ndarray:
    """The distance between neighbouring voxels along x, y and the slices."""
    return np.linalg.norm(affine[:3, :3], axis=0)


def is_placement(affine: np.ndarray) -> bool:
    """Whether ``affine`` gives each voxel a position of its own."""
    if not np.isfinite(affine).all() or not voxel_size(affine).all():
        return False
    return bool(abs(np.linalg.det(affine[:3, :3] / voxel_size(affine))) > 1e-3)


def unsheared(affine: np.ndarray) -> np.ndarray:
    """The grid that ITK gives a tilted gantry's series: the same slices, as far apart, along their normal."""
    square = affine_of(affine[:3, :2].T, affine[:3, 3])
    square[:3, 2] *= voxel_size(affine)[2] * np.sign(square[:3, 2] @ affine[:3, 2])
    return square


def affine_of(steps: np.ndarray, origin: np.ndarray) -> np.ndarray:
    """The 4 × 4 matrix whose columns are two or three ``steps`` in space; a missing third is their unit normal."""
    affine = np.eye(4)
    affine[:3, : len(steps)] = np.transpose(steps)
    affine[:3, 3] = origin
    if len(steps) == 2:
        normal = np.cross(*steps)
        affine[:3, 2] = normal / (np.linalg.norm(normal) or 1)
    return affine
