"""The one CSV writer, and the rows of ``objects.csv``."""

import csv
import math
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from boxnet.files import atomic

if TYPE_CHECKING:
    from boxnet.imaging import Image, Instances

OBJECT_COLUMNS = ("image", "id", "class", "x", "y", "slice", "pixels", "area_mm2", "volume_mm3", "confidence")
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write UTF-8 CSV atomically. Text is quoted, and text that a spreadsheet would run gets a leading apostrophe."""
    with atomic(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file).writerow(map(_cell, columns))
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows([_cell(row.get(c)) for c in columns] for row in rows)


def _cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value


def object_row(
    image: Image, number: int, label: str, centre: Sequence[float], pixels: float, confidence: float
) -> dict[str, Any]:
    """One row of ``objects.csv``. ``centre`` is (x, y, slice); a size that the spacing does not give is None."""
    x, y, index = (round(float(coordinate), 2) for coordinate in centre)
    size = pixels * math.prod(image.spacing[: 3 if image.is_volume else 2]) if image.spacing else math.nan
    physical = float(f"{size:.7g}") if math.isfinite(size) else None
    area, volume = (None, physical) if image.is_volume else (physical, None)
    values = (image.stem, int(number), label, x, y, index, int(pixels), area, volume, round(float(confidence), 4))
    return dict(zip(OBJECT_COLUMNS, values, strict=True))


def object_rows(image: Image, instances: Instances, labels: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each object that has a pixel, placed at its centre of mass. Class k is ``labels[k - 1]``."""
    sums = np.zeros((4, len(instances.classes)))
    for index, plane in enumerate(instances.ids):
        changes = np.ones(plane.shape, bool)  # summed by runs of one id along a row, which are far fewer than pixels
        changes[:, 1:] = plane[:, 1:] != plane[:, :-1]
        starts = np.flatnonzero(changes)
        (y, x), run = np.divmod(starts, plane.shape[1]), np.diff(starts, append=plane.size)
        ids = plane[y, x].astype(np.intp)
        each = run * (ids > 0) * np.array([np.ones(len(run)), x + (run - 1) / 2, y])
        counts, xs, ys = (np.bincount(ids, weights, sums.shape[1]) for weights in each)
        sums += counts, xs, ys, index * counts
    return [
        object_row(image, n, labels[instances.classes[n] - 1], [v / pixels for v in moments], pixels, confidence)
        for n, ((pixels, *moments), confidence) in enumerate(zip(sums.T.tolist(), instances.confidence, strict=True))
        if pixels
    ]


def write_objects(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write ``objects.csv``."""
    write_csv(path, OBJECT_COLUMNS, rows)
