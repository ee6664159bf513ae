"""Deriving the plan from a training set."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, permutations

import numpy as np
import shapely

from boxnet.annotations import Shape
from boxnet.annotations.nesting import enclosing
from boxnet.annotations.prompts import Prompt
from boxnet.annotations.sections import CrossSection
from boxnet.datasets.cases import Case, class_names, class_numbers
from boxnet.datasets.orientation import plane_matrix, turn_to
from boxnet.datasets.plan import TYPICAL_SIZE, Plan, coarseness

SMALL_SIZE = 14  # working pixels across all but the smallest tenth of the objects, and across the median of each class
# The network sees the median object at a size of its own. Finding lone objects needs context, telling neighbours apart
# needs detail, and a patch holds only one of the two.
LONE_SIZE, CROWDED_SIZE = 36, 54
CROWDED = 0.25  # the share of boxes that meet another, at which CROWDED_SIZE is reached
MOST_ZOOM = 2.0
CONTEXT = 2  # slices on each side
LEAST_VOLUME = 0.25  # of the boxes round the cross-sections of a small object
NESTED = 0.25  # the share of a class that must lie within another for it to get a later layer
SOLID_VOTE = 0.5  # for lying within a solid's estimated cross-section, which spans the bays where neighbours lie
ONE_SIDED = 0.95  # the share of a class that must lie on one side for it to belong there
OFF_CENTRE = 0.03  # of the image's size: a smaller offset has no side
ALIKE = 1.5  # the most by which the sizes of two classes differ if they mirror each other


def derive_plan(cases: Sequence[Case], *, rescale: bool = True, earlier: Sequence[str] = ()) -> Plan:
    """The plan for a training set.

    Args:
        rescale: False shows the network images at their own size.
        earlier: the labels of classes 1, 2 and so on in an earlier run. They keep their numbers.
    """
    spacing = _median([min(case.spacing[:2]) for case in cases if case.spacing])
    names = np.array([shape.label for case in cases for shape in case.annotation.objects])
    sides = np.array(
        [
            shape.own_box.size * np.sqrt(coarseness(case.spacing, spacing).prod())
            for case in cases
            for shape in case.annotation.objects
        ]
    )
    sizes = np.sqrt(sides.prod(1))
    by_class = [_without_specks(sizes[names == name]) for name in np.unique(names)]
    sides, sizes = sides[sizes >= _without_specks(sizes).min()], _without_specks(sizes)
    smallest = min(np.quantile(sizes, 0.1), *map(np.median, by_class))
    scale, zoom = _scales(np.median(sizes), smallest, _crowding(cases)) if rescale else (1.0, 1.0)
    volumes = [case for case in cases if case.depth > 1]
    slice_spacing = _median([case.spacing[2] for case in volumes if case.spacing])
    orientation = next(iter(_commonest([case.orientation for case in volumes if case.orientation])), None)
    labels = _numbered(class_names(cases), earlier, class_numbers(cases))
    channel_names = {case.channel_names for case in cases} - {()}
    selections = {(case.selection, case.stored_channels) for case in cases if case.stored_channels > 1}
    selection, stored_channels = selections.pop() if len(selections) == 1 else ((), 0)
    places = _Places(cases, orientation)
    return Plan(
        labels=labels,
        layers=_layers(cases, labels),
        colours=max(case.channels for case in cases),
        channel_names=list(channel_names.pop()) if len(channel_names) == 1 else [],
        selection=list(selection),
        stored_channels=stored_channels if selection else 0,
        is_colour=any(case.is_colour for case in cases),
        context=CONTEXT if volumes else 0,
        scale=scale,
        zoom=zoom,
        spacing=spacing,
        slice_spacing=slice_spacing,
        orientation=orientation,
        mirror=not places.has_sides(),
        upright=places.has_twins(),
        window=_window(cases),
        typical=float(np.median(sizes) * scale),
        min_area=float(0.4 * (min(np.quantile(each, 0.05) for each in by_class) * scale) ** 2),
        min_volume=_least_volume(volumes, spacing, slice_spacing) * scale**2,
        holes=_has_holes(cases),
        patch=int(np.clip(32 * round(1.3 * np.quantile(sides.max(1), 0.9) * scale * zoom / 32), 96, 128)),
    )


def _least_volume(cases: Sequence[Case], spacing: float | None, slice_spacing: float | None) -> float:
    """The voxels under which a prediction is no object. An object counts with the slices on which it is known."""
    volumes = defaultdict[str, Counter[tuple[str, int]]](Counter)
    for case in cases:
        thickness = case.spacing[2] / slice_spacing if case.spacing and slice_spacing else 1
        voxel = coarseness(case.spacing, spacing).prod() * (thickness if math.isfinite(thickness) else 1)
        for shape, number in zip(case.annotation.objects, case.annotation.instance_ids(), strict=True):
            volumes[shape.label][case.stem, number] += shape.own_box.diameter**2 * voxel
    return LEAST_VOLUME * float(min((np.quantile([*own.values()], 0.05) for own in volumes.values()), default=0))


def _numbered(names: Sequence[str], earlier: Sequence[str], fixed: Mapping[int, str]) -> list[str]:
    """The label of each class number. A mask's classes keep theirs, as do those of an earlier run; new ones follow."""
    numbers = {int(found[1]): name for name in names if (found := re.fullmatch(r"class_(?!000)(\d{3})", name))}
    numbers |= fixed
    if not numbers or set(earlier) & (set(names) - set(numbers.values())):
        kept = {n: name for n, name in enumerate(earlier, 1) if name in names}
        numbers = kept | {n: name for n, name in numbers.items() if n not in kept and name not in kept.values()}
    last = max([*numbers, len(earlier) if set(earlier) & set(names) else 0])
    numbers |= dict(enumerate((name for name in names if name not in numbers.values()), last + 1))
    return [numbers.get(number, "") for number in range(1, max(numbers) + 1)]


def _slices(case: Case) -> Iterator[list[Shape]]:
    by_slice = defaultdict(list)
    for shape in case.annotation.objects:
        by_slice[shape.index].append(shape)
    yield from by_slice.values()


def _layers(cases: Sequence[Case], labels: Sequence[str]) -> list[list[int]]:
    """The class numbers by layer: each class follows those within which its objects often lie."""
    counts = Counter(shape.label for case in cases for shape in case.annotation.objects)
    within = defaultdict[tuple[str, str], float](float)
    for shapes in (shapes for case in cases for shapes in _slices(case) if len(counts) > 1):
        outer_of = enclosing([shape.outline()[0] for shape in shapes], [shape.label for shape in shapes])
        for inner, outer in outer_of.items():
            vote = SOLID_VOTE if isinstance(shapes[outer], CrossSection) else 1
            within[shapes[inner].label, shapes[outer].label] += vote
    pairs = [(a, b) for a, b in within if within[a, b] >= NESTED * counts[a] and within[a, b] > within.get((b, a), 0)]
    depths = dict.fromkeys(counts, 0)
    for held, holder in pairs * len(pairs):
        depths[held] = max(depths[held], depths[holder] + 1)
    return [sorted(labels.index(name) + 1 for name in depths if depths[name] == n) for n in sorted({*depths.values()})]


class _Places:
    """Where in its image each class lies, in the orientation that the network sees."""

    def __init__(self, cases: Sequence[Case], orientation: str | None) -> None:
        self._offsets = defaultdict[str, dict[tuple[str, int], list[np.ndarray]]](lambda: defaultdict(list))
        self._sizes = defaultdict[str, list[float]](list)
        self._is_volume = any(case.depth > 1 for case in cases)
        for case in cases:
            image = case.open()
            matrix = plane_matrix(turn_to(image, orientation, clicked=True))
            for shape in case.annotation.objects:
                offset = ((shape.own_box.centre + 0.5) / image.size - 0.5) @ matrix
                self._offsets[shape.label][case.stem, shape.index].append(offset)
                self._sizes[shape.label].append(shape.own_box.diameter / math.sqrt(image.width * image.height))

    def has_sides(self) -> bool:
        """Whether a class keeps to one side of the image, or of another class. A picture may have a top."""
        axes = (0, 1) if self._is_volume else (0,)
        alone = (_one_sided(self._all(label)[:, axis]) for label in self._offsets for axis in axes)
        return any(alone) or any(self._apart(a, b) is not None for a, b in combinations(self._offsets, 2))

    def has_twins(self) -> bool:
        """Whether two classes of like size lie well apart, side by side, as left and right kidney do."""
        for a, b in permutations(self._offsets, 2):
            small, large = np.median(self._sizes[a]), np.median(self._sizes[b])
            if small <= large < ALIKE * small and (apart := self._apart(a, b)) is not None and apart > small + large:
                return True
        return False

    def _all(self, label: str) -> np.ndarray:
        return np.concatenate(list(self._offsets[label].values()))

    def _apart(self, a: str, b: str) -> float | None:
        """How far two classes lie apart along an axis on which they keep their order, if there is one."""
        own, other = self._offsets[a], self._offsets[b]
        steps = [np.mean(own[key], 0) - np.mean(other[key], 0) for key in own.keys() & other.keys()]
        ordered = [abs(np.median(along)) for along in np.reshape(steps, (-1, 2)).T if _one_sided(along)]
        return max(ordered, default=None)


def _one_sided(offsets: np.ndarray) -> bool:
    """Whether nearly all of some offsets, too many for chance, have one sign."""
    share = max(np.sum(offsets > OFF_CENTRE), np.sum(offsets < -OFF_CENTRE)) / max(len(offsets), 1)
    return len(offsets) >= 4 and bool(share >= ONE_SIDED)


def _without_specks(sizes: np.ndarray) -> np.ndarray:
    return sizes[sizes >= min(3, np.median(sizes))]


def _scales(median: float, smallest: float, crowding: float) -> tuple[float, float]:
    """The ``scale`` and the ``zoom`` for objects of these sizes."""
    shown = np.interp(crowding, (0, CROWDED), (LONE_SIZE, CROWDED_SIZE))
    working, seen = np.maximum(np.array([TYPICAL_SIZE, shown]) / median, SMALL_SIZE / smallest)
    scale = float(min(working, 1))
    return scale, float(min(seen / scale, MOST_ZOOM))


def _crowding(cases: Sequence[Case]) -> float:
    """The share of shapes whose box meets that of another object."""
    crowded = 0
    for case in cases:
        shapes, ids = case.annotation.objects, np.array(case.annotation.instance_ids())
        # Slices lie side by side, too far apart for their boxes to meet.
        corners = [(shape.tilted_box if shape.spine else shape.own_box).corners + 1e7 * shape.index for shape in shapes]
        boxes = shapely.polygons(np.reshape(corners, (-1, 4, 2)))
        own, other = shapely.STRtree(boxes).query(boxes, "intersects")
        crowded += len(np.unique(own[ids[own] != ids[other]]))
    return crowded / sum(len(case.annotation.objects) for case in cases)


def _commonest(values: Sequence[str]) -> list[str]:
    return [value for value, _ in Counter(values).most_common(1)]


def _median(values: Sequence[float]) -> float | None:
    known = [value for value in values if math.isfinite(value)]
    return float(np.median(known)) if known else None


def _window(cases: Sequence[Case]) -> tuple[float, float] | None:
    samples = [case.hounsfield for case in cases if case.hounsfield is not None]
    if 2 * len(samples) <= len(cases) or not sum(map(len, samples)):
        return None
    low, high = np.quantile(np.concatenate(samples), [0.01, 0.99]).round().tolist()
    return low, max(high, low + 50)


def _has_holes(cases: Sequence[Case]) -> bool:
    """Whether holes are part of the objects' nature, and not just the odd pixel that a tracer missed."""
    shapes = [shape for case in cases for shape in case.annotation.objects]
    holes = [sum(shapely.Polygon(hole).area for hole in s.holes) / s.tilted_box.diameter**2 for s in shapes if s.holes]
    cut_out = sum(bool(shape.cutouts) for shape in shapes if isinstance(shape, Prompt))
    rings = any(s.group is not None and not (s.polygon or s.spine) and s.slice is None for s in shapes)  # of parts
    return rings or cut_out + sum(share > 0.02 for share in holes) > 0.01 * len(shapes)
