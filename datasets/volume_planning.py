"""Whether a set of volumes gets a 3D network, and how that network sees them along each axis."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from boxnet.annotations.sections import CrossSection
from boxnet.datasets.cases import Case
from boxnet.datasets.plan import Plan
from boxnet.datasets.planes import CELL

THICK = 3  # times as thick as a pixel is wide: from there on, slices are convolved one by one
FEWEST_SLICES = 16
OBJECT_VOXELS = 20  # across the median object, unless the image has fewer
SMALL_VOXELS = 10  # across the median object of each class, likewise
COARSEST = 3.0  # millimetres a voxel, likewise
PATCH_CELLS = 12_000  # at the network's first level, which decides how long a step takes
LEVELS = 3


def fits_3d(case: Case, plan: Plan) -> bool:
    """Whether an image is a volume whose slices are not cut up."""
    return case.depth > 1 and max(plan.factors(case.spacing) * case.open().size) <= 2 * CELL


def suits_3d(cases: Sequence[Case], plan: Plan) -> bool:
    """Whether all images are volumes of many thin slices. With no stated spacing, only solids show that they are."""
    if not all(fits_3d(case, plan) for case in cases) or np.median([case.depth for case in cases]) < FEWEST_SLICES:
        return False
    if plan.spacing and plan.slice_spacing:
        return plan.slice_spacing < THICK * plan.spacing
    return any(isinstance(shape, CrossSection) for case in cases for shape in case.annotation.objects)


def for_3d(cases: Sequence[Case], plan: Plan, *, rescale: bool = True) -> Plan:
    """``plan``, for a 3D network. Voxels are made as nearly cubic as can be without enlarging the image."""
    sizes = _object_sizes(cases, plan)
    median, smallest = np.median(np.concatenate(list(sizes.values()))), min(map(np.median, sizes.values()))
    wanted = max(OBJECT_VOXELS / median, SMALL_VOXELS / smallest, (plan.spacing or 0) / plan.scale / COARSEST)
    zoom = float(np.clip(wanted, 0.1, 1)) if rescale else 1.0
    thickness = (plan.slice_spacing / plan.spacing if plan.slice_spacing and plan.spacing else 1) * plan.scale * zoom
    plan = plan.replace(zoom=zoom, slice_zoom=float(np.clip(thickness, 0.01, 1)) if rescale else 1.0)
    voxel = np.array([thickness / plan.slice_zoom, 1, 1])
    strides = _strides(voxel)
    extents = [
        (case.depth / plan.slice_step(case.spacing), *(plan.factors(case.spacing) * case.open().size)[::-1] * zoom)
        for case in cases
    ]
    patch = _patch(np.median(extents, 0), voxel, strides)
    least = {"min_area": plan.min_area * zoom**2, "min_volume": plan.min_volume * zoom**2 * plan.slice_zoom}
    return plan.replace(strides=strides, patch=patch, **least)


def _object_sizes(cases: Sequence[Case], plan: Plan) -> dict[str, list[float]]:
    """By class, the size of each object's largest cross-section, in working pixels."""
    largest = defaultdict[tuple[str, str, int], float](float)
    for case in cases:
        factor = float(np.sqrt(plan.factors(case.spacing).prod()))
        for shape, number in zip(case.annotation.objects, case.annotation.instance_ids(), strict=True):
            key = shape.label, case.stem, number
            largest[key] = max(largest[key], shape.tilted_box.diameter * factor)
    sizes = defaultdict(list)
    for (label, *_), size in largest.items():
        sizes[label].append(size)
    return sizes


def _strides(voxel: np.ndarray) -> list[tuple[int, int, int]]:
    """Each level halves the axes along which voxels are not yet far longer than along the finest."""
    strides = []
    for _ in range(LEVELS):
        slices, rows, columns = np.where(voxel < 1.5 * voxel.min(), 2, 1).tolist()
        strides.append((slices, rows, columns))
        voxel = voxel * strides[-1]
    return strides


def _patch(extent: np.ndarray, voxel: np.ndarray, strides: Sequence[Sequence[int]]) -> tuple[int, int, int]:
    """The median volume, cut along its longest side until it is small enough."""
    multiple = np.prod(strides, 0)
    patch = np.maximum(np.round(extent / multiple), 2).astype(int) * multiple
    while (patch // strides[0]).prod() > PATCH_CELLS:
        longest = np.argmax(patch * voxel)
        patch[longest] -= multiple[longest]
    slices, rows, columns = patch.tolist()
    return slices, rows, columns
