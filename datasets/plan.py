"""The settings that follow from the data. A trained bundle stores them in ``configs/plan.json``."""

import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

import numpy as np
import shapely
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat, PositiveInt, ValidationError

from boxnet.annotations.clicks_file import explain, read_json
from boxnet.datasets.cases import Case, class_names
from boxnet.errors import BoxNetError
from boxnet.imaging.geometry import Spacing

FORMAT_VERSION = 1
TYPICAL_SIZE = 48  # working pixels across the median object
SMALL_SIZE = 14  # and at least this many across all but the smallest tenth
# The network sees the median object at a size of its own. Finding lone objects needs context, telling neighbours apart
# needs detail, and a crop holds only one of the two.
LONE_SIZE, CROWDED_SIZE = 36, 72
CROWDED = 0.25  # the share of boxes that meet another, at which CROWDED_SIZE is reached
MOST_ZOOM = 2.0
CONTEXT = 2  # slices on each side


class Plan(BaseModel):
    """How images are shown to the network, and how its output is read. It names no file and holds no pixels.

    An image is reduced by ``scale`` to its working size, at which objects are searched for and separated. Only the
    network sees it resized by ``zoom``.

    Attributes:
        labels: the names of classes 1, 2 and so on.
        colours: channels of one slice.
        context: neighbouring slices on each side that the network sees too.
        spacing: millimetres a pixel, to which ``scale`` applies. Images that state another are scaled to match.
        slice_spacing: likewise, between slices.
        orientation: the axis codes to which volumes are turned.
        window: for CT, the values that become dark and bright. Otherwise each image has its own.
        typical: the median size of an object, in working pixels.
        min_area: of an object, in working pixels.
        holes: whether any training object has one.
        patch: the side of a training crop, in the network's pixels.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format_version: Literal[1] = 1
    labels: list[str] = Field(min_length=1)
    colours: PositiveInt
    context: int = Field(default=0, ge=0, le=16)
    scale: float = Field(default=1.0, gt=0, le=1)
    zoom: float = Field(default=1.0, ge=0.5, le=4)
    spacing: PositiveFloat | None = None
    slice_spacing: PositiveFloat | None = None
    orientation: str | None = None
    window: tuple[float, float] | None = None
    typical: PositiveFloat = TYPICAL_SIZE
    min_area: float = Field(default=0.0, ge=0)
    holes: bool = False
    patch: PositiveInt = 128

    @property
    def in_channels(self) -> int:
        """Of the network."""
        return self.colours * (2 * self.context + 1)

    @property
    def out_channels(self) -> int:
        """Of the network: object, core, and each class."""
        return 2 + len(self.labels)

    def factors(self, spacing: Spacing | None) -> np.ndarray:
        """Working pixels to each pixel of an image with this spacing, along x and y."""
        return self.scale * _coarseness(spacing, self.spacing)

    @classmethod
    def load(cls, path: str | Path) -> Plan:
        """Read a stored plan. Trained bundles name this method."""
        content = read_json(Path(path))
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise BoxNetError(f"{path}: bundle format {version} is newer than this BoxNet reads; upgrade it")
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise BoxNetError(f"{path}: {explain(error)[0]}") from None

    @classmethod
    def derive(cls, cases: Sequence[Case], *, rescale: bool = True) -> Plan:
        """The plan for a training set. Without ``rescale`` the network sees images at their own size."""
        spacing = _median([min(case.spacing[:2]) for case in cases if case.spacing])
        sides = np.array(
            [
                shape.tilted_box.size * np.sqrt(_coarseness(case.spacing, spacing).prod())
                for case in cases
                for shape in case.annotation.objects
            ]
        )
        sizes = np.sqrt(sides.prod(1))
        sides, sizes = (array[sizes >= min(3, np.median(sizes))] for array in (sides, sizes))  # specks set no scale
        scale, zoom = _scales(sizes, _crowding(cases)) if rescale else (1.0, 1.0)
        volumes = [case for case in cases if case.depth > 1]
        orientations = Counter(case.orientation for case in volumes if case.orientation).most_common(1)
        return cls(
            labels=class_names(cases),
            colours=max(case.channels for case in cases),
            context=CONTEXT if volumes else 0,
            scale=scale,
            zoom=zoom,
            spacing=spacing,
            slice_spacing=_median([case.spacing[2] for case in volumes if case.spacing]),
            orientation=orientations[0][0] if orientations else None,
            window=_window(cases),
            typical=float(np.median(sizes) * scale),
            min_area=float(0.4 * (np.quantile(sizes, 0.05) * scale) ** 2),
            holes=_has_holes(cases),
            patch=int(np.clip(32 * round(1.3 * np.quantile(sides.max(1), 0.9) * scale * zoom / 32), 96, 128)),
        )


def _coarseness(spacing: Spacing | None, usual: float | None) -> np.ndarray:
    return np.array(spacing[:2]) / usual if spacing and usual else np.ones(2)


def _scales(sizes: np.ndarray, crowding: float) -> tuple[float, float]:
    """The ``scale`` and the ``zoom`` for objects of these sizes."""
    shown = np.interp(crowding, (0, CROWDED), (LONE_SIZE, CROWDED_SIZE))
    working, seen = np.maximum(np.array([TYPICAL_SIZE, shown]) / np.median(sizes), SMALL_SIZE / np.quantile(sizes, 0.1))
    scale = float(min(working, 1))
    return scale, float(min(seen / scale, MOST_ZOOM))


def _crowding(cases: Sequence[Case]) -> float:
    """The share of shapes whose box meets that of another object."""
    crowded = 0
    for case in cases:
        shapes, ids = case.annotation.objects, np.array(case.annotation.instance_ids())
        # Slices lie side by side, too far apart for their boxes to meet.
        corners = [shape.tilted_box.corners + 1e7 * (shape.slice or 0) for shape in shapes]
        boxes = shapely.polygons(np.reshape(corners, (-1, 4, 2)))
        own, other = shapely.STRtree(boxes).query(boxes, "intersects")
        crowded += len(np.unique(own[ids[own] != ids[other]]))
    return crowded / sum(len(case.annotation.objects) for case in cases)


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
    rings = any(s.group is not None and s.polygon is None and s.slice is None for s in shapes)  # parts may close one
    return rings or sum(share > 0.02 for share in holes) > 0.01 * len(shapes)
