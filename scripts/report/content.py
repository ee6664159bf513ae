"""What a report says, as plain data."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from boxnet.annotations import Shape


@dataclass(frozen=True)
class Figure:
    """A headline figure."""

    name: str
    value: str | float
    note: str = ""


@dataclass(frozen=True)
class Table:
    """Rows whose first cell is a name and whose others are numbers."""

    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Any]]


@dataclass(frozen=True)
class Histogram:
    """Bars from left to right, each with its name and its count."""

    title: str
    unit: str
    bars: Sequence[tuple[str, int]]


@dataclass(frozen=True, eq=False)
class Strip:
    """One picture, shown with its clicks and then with each stage. ``make_strip`` builds one from an image.

    Attributes:
        picture: (rows, columns, 3) of uint8.
        shapes: the clicks, in the coordinates of the whole image.
        stages: by name, (rows, columns) of bool or ids: 0 is background, and a negative value is unknown.
        origin: the (x, y) of the picture's first pixel, if it is a window of the image.
    """

    title: str
    picture: np.ndarray
    shapes: Sequence[Shape] = ()
    stages: Mapping[str, np.ndarray] = field(default_factory=dict)
    caption: str = ""
    origin: tuple[int, int] = (0, 0)


@dataclass(frozen=True, eq=False)
class Fix:
    """An entry of ``review.json``, with a picture of the place. ``draw_fix`` builds one."""

    entry: Mapping[str, Any]
    picture: np.ndarray
    in_volume: bool = False


@dataclass(frozen=True, eq=False)
class Report:
    """The whole page. An empty section is left out.

    Only the first few of ``fixes`` and of each kind of strip are read, so a generator saves drawing the rest.

    Attributes:
        notes: warnings, shown under the figures.
        curves: by name, (step, loss) pairs.
        fixes: most urgent first.
        review: the whole list. What ``fixes`` does not show is listed without pictures.
        worst: worst first.
        doubtful: the predictions to look at first.
        overlays: other predictions.
        settings: nested mappings are shown with dotted names.
        versions: added to those of BoxNet, Python and the main libraries.
    """

    title: str
    summary: str = ""
    figures: Sequence[Figure] = ()
    notes: Sequence[str] = ()
    tables: Sequence[Table] = ()
    curves: Mapping[str, Sequence[Sequence[float]]] = field(default_factory=dict)
    strips: Iterable[Strip] = ()
    fixes: Iterable[Fix] = ()
    review: Sequence[Mapping[str, Any]] = ()
    worst: Iterable[Strip] = ()
    settings: Mapping[str, Any] = field(default_factory=dict)
    versions: Mapping[str, str] = field(default_factory=dict)
    seed: int | None = None
    fingerprint: str = ""
    doubtful: Iterable[Strip] = ()
    overlays: Iterable[Strip] = ()
    histograms: Sequence[Histogram] = ()
