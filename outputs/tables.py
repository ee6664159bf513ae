"""The one CSV writer, and the rows of ``objects.csv``."""

import csv
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from boxnet.files import atomic

if TYPE_CHECKING:
    from boxnet.imaging import Image, Instances

OBJECT_COLUMNS = (
    *("image", "id", "class", "x", "y", "slice", "pixels", "area_mm2", "volume_mm3"),
    *("confidence", "parent", "whole_pixels", "diameter_mm"),
)
_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write UTF-8 CSV atomically. Text is quoted, and text that a spreadsheet would run gets a leading apostrophe."""
    with atomic(path) as partial, partial.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file).writerow(map(_cell, columns))
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows([_cell(row.get(c)) for c in columns] for row in rows)


def _cell(value: Any) -> Any:
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(_FORMULA_STARTS) else value


def object_rows(image: Image, instances: Instances, labels: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each object that has a pixel, placed at its centre of mass. Class k is ``labels[k - 1]``."""
    sums, ends = np.zeros((4, len(instances.classes))), []
    for index, plane in enumerate(instances.ids):
        changes = np.ones(plane.shape, bool)  # summed by runs of one id along a row, which are far fewer than pixels
        changes[:, 1:] = plane[:, 1:] != plane[:, :-1]
        starts = np.flatnonzero(changes)
        (y, x), run = np.divmod(starts, plane.shape[1]), np.diff(starts, append=plane.size)
        ids = plane[y, x].astype(np.intp)
        each = run * (ids > 0) * np.array([np.ones(len(run)), x + (run - 1) / 2, y])
        counts, xs, ys = (np.bincount(ids, weights, sums.shape[1]) for weights in each)
        sums += counts, xs, ys, index * counts
        if image.is_volume:
            ends += [np.c_[ids, column, y, np.full(len(y), index)][ids > 0] for column in (x, x + run - 1)]
    tables = instances.classes, instances.confidence, instances.parents, instances.open_ended
    rows = list(rows_from_sums(image, sums.T, labels, *tables))
    if ends and image.spacing:
        points = np.concatenate(ends)
        points = points[points[:, 0].argsort()]
        steps = np.diag(image.spacing) if image.affine is None else image.affine[:3, :3].T
        for row, own in zip(rows, np.split(points[:, 1:], np.flatnonzero(np.diff(points[:, 0])) + 1), strict=False):
            row["diameter_mm"] = None if row["volume_mm3"] is None else round(_diameter(own @ steps), 6)
    return rows


def _diameter(points: np.ndarray) -> float:
    """The greatest distance between two of some points in space."""
    from scipy.spatial import ConvexHull, distance

    if len(points) > 100:  # joggled, since the points may lie in one plane
        points = points[ConvexHull(points, qhull_options="QJ").vertices]
    return float(distance.pdist(points).max(initial=0))


def rows_from_sums(
    image: Image,
    sums: np.ndarray,
    labels: Sequence[str],
    classes: np.ndarray,
    confidence: np.ndarray,
    parents: np.ndarray | None = None,
    open_ended: np.ndarray | None = None,
) -> Iterator[dict[str, Any]]:
    """``object_rows``, from the sums of 1, x, y and the slice over each id's pixels. What is unknown is None."""
    parents = np.zeros(len(sums), int) if parents is None else parents
    whole, pixel_size = _whole_pixels(sums[:, 0], parents), _pixel_size(image)
    for number in np.flatnonzero(sums[:, 0]).tolist():
        pixels, *moments = sums[number].tolist()
        x, y, index = (round(moment / pixels, 2) for moment in moments)
        is_known = math.isfinite(pixel_size) and (open_ended is None or not open_ended[number])
        size = float(f"{pixels * pixel_size:.7g}") if is_known else None
        area, volume = (None, size) if image.is_volume else (size, None)
        values = (
            *(image.stem, number, labels[classes[number] - 1], x, y, index, int(pixels), area, volume),
            *(round(float(confidence[number]), 4), int(parents[number]) or None, int(whole[number]), None),
        )
        yield dict(zip(OBJECT_COLUMNS, values, strict=True))


def _whole_pixels(pixels: np.ndarray, parents: np.ndarray) -> np.ndarray:
    """Each id's own pixels, and those of all objects within it, however deep."""
    whole = pixels.copy()
    for number in np.flatnonzero(parents):
        seen, parent = {0, number}, parents[number]
        while parent not in seen:
            whole[parent] += pixels[number]
            seen.add(parent)
            parent = parents[parent]
    return whole


def _pixel_size(image: Image) -> float:
    """In mm², or for a volume in mm³; nan if unknown. A tilted gantry shears a voxel, which its edges do not show."""
    size = math.prod(image.spacing[: 3 if image.is_volume else 2]) if image.spacing else math.nan
    if image.is_volume and image.affine is not None and math.isfinite(size):
        return abs(float(np.linalg.det(image.affine[:3, :3])))
    return size


def write_objects(path: Path, rows: Iterable[Mapping[str, Any]]) -> None:
    """Write ``objects.csv``."""
    write_csv(path, OBJECT_COLUMNS, rows)
