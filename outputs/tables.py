"""The rows of ``objects.csv``. docs/measurements.md defines each column."""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from boxnet.imaging import Image, Instances
from boxnet.outputs.measuring import Measures

OBJECT_COLUMNS = (
    *("image", "id", "class", "x", "y", "slice", "pixels", "area_mm2", "volume_mm3"),
    *("confidence", "parent", "whole_pixels", "diameter_mm", "children", "on_edge"),
)
"""Those of every table. Further ones depend on the images' units and channels."""

MICROSCOPIC = 0.025  # millimetres a pixel, under which lengths are given in micrometres
_BATCH = 10_000  # objects whose rows are made together

type Columns = dict[str, np.ndarray]  # nan where unknown


def object_rows(image: Image, instances: Instances, labels: Sequence[str]) -> list[dict[str, Any]]:
    """A row for each object that has a pixel. Class k is ``labels[k - 1]``."""
    return list(ObjectTable(Measures.of(image, instances.ids, len(instances.classes)), instances, labels))


class ObjectTable:
    """One image's rows, in which what is unknown is None. Of ``objects``, it reads all but the ids."""

    def __init__(self, measures: Measures, objects: Instances, labels: Sequence[str]) -> None:
        self.measures, self.objects, self.image = measures, objects, measures.image
        self._names, self._pixels = np.array(["", *labels], object), measures.pixels
        self._present, count = np.flatnonzero(self._pixels), len(self._pixels)
        self._parents = np.zeros(count, int) if objects.parents is None else objects.parents
        self._children = np.bincount(self._parents[self._pixels > 0], minlength=count)
        self._whole = _whole_pixels(self._pixels, self._parents)
        if objects.covered is not None:
            self._whole += np.bincount(objects.covered[:, 0], minlength=count)
        self._unit, self._scale = ("mm" if measures.is_spaced else "px"), 1
        if measures.is_spaced and np.linalg.norm(measures.steps[0]) < MICROSCOPIC:
            self._unit, self._scale = "um", 1000

    def __iter__(self) -> Iterator[dict[str, Any]]:
        later = (self._present[first : first + _BATCH] for first in range(_BATCH, len(self._present), _BATCH))
        for batch in chain([self._first_batch], map(self._columns, later)):
            cells = dict.fromkeys(OBJECT_COLUMNS, (None,) * len(batch["id"])) | {n: _cells(batch[n]) for n in batch}
            yield from (dict(zip(cells, row, strict=True)) for row in zip(*cells.values(), strict=True))

    def columns(self) -> list[str]:
        """Those that apply to this image, even if it has no objects."""
        return list(self._first_batch)

    @cached_property
    def _first_batch(self) -> Columns:
        return self._columns(self._present[:_BATCH])

    def _columns(self, numbers: np.ndarray) -> Columns:
        measures, pixels, parents = self.measures, self._pixels[numbers], self._parents[numbers]
        x, y, index = (measures.moments[numbers, 0, 1:] / pixels[:, None]).round(2).T
        common = {
            "image": np.full(len(numbers), self.image.stem, object),
            "id": numbers,
            "class": self._names[self.objects.classes[numbers]],
            **{"x": x, "y": y, "slice": index, "pixels": pixels},
            "confidence": self.objects.confidence[numbers].astype(float).round(4),
            "parent": np.array([parent or None for parent in parents.tolist()], object),
            "whole_pixels": self._whole[numbers],
            "children": self._children[numbers],
            "on_edge": measures.on_edge[numbers].astype(int),
        }
        shape = self._in_volume(numbers) if self.image.is_volume else self._in_plane(numbers)
        return common | {name: _rounded(values) for name, values in shape.items()} | self._intensities(numbers)

    def _sizes(self, numbers: np.ndarray) -> np.ndarray:
        return self._pixels[numbers] * abs(np.linalg.det(self.measures.steps))

    def _in_plane(self, numbers: np.ndarray) -> Columns:
        measures, unit, scale = self.measures, self._unit, self._scale
        area, perimeter = self._sizes(numbers), measures.perimeter[numbers]
        minor, major = measures.variances(numbers).T
        areas = {"area_mm2": area, f"area_{unit}2": area * scale**2} if measures.is_spaced else {}
        return areas | {
            f"perimeter_{unit}": perimeter * scale,
            f"major_axis_{unit}": 4 * np.sqrt(major) * scale,
            f"minor_axis_{unit}": 4 * np.sqrt(minor) * scale,
            "eccentricity": np.sqrt(1 - np.divide(minor, major, out=np.ones_like(major), where=major > 0)).round(6),
            "solidity": self._pixels[numbers] / measures.convex_pixels(numbers),
            "circularity": 4 * np.pi * area / np.where(perimeter > 0, perimeter, np.nan) ** 2,
        }

    def _in_volume(self, numbers: np.ndarray) -> Columns:
        """None of this is known of an object that may go on past its last slice."""
        measures, unit, scale, columns = self.measures, self._unit, self._scale, {}
        if measures.is_spaced:
            volume, diameter = self._sizes(numbers), measures.diameters(numbers)
            columns = {"volume_mm3": volume, "diameter_mm": diameter, f"diameter_{unit}": diameter * scale}
            columns |= {"volume_um3": volume * 1e9} if unit == "um" else {"volume_ml": volume / 1000}
        minor, _, major = np.sqrt(20 * measures.variances(numbers).T) * scale
        columns |= {f"major_axis_{unit}": major, f"minor_axis_{unit}": minor}
        is_open = False if self.objects.open_ended is None else self.objects.open_ended[numbers]
        return {name: np.where(is_open, np.nan, values) for name, values in columns.items()}

    def _intensities(self, numbers: np.ndarray) -> Columns:
        measures, pixels = self.measures, self._pixels[numbers, None]
        mean = measures.total[numbers] / pixels
        deviation = np.sqrt((measures.squares[numbers] / pixels - mean**2).clip(0))
        figures = {"mean": _rounded(mean), "std": _rounded(deviation)}
        for name, values in ("min", measures.lowest), ("max", measures.highest), ("sum", measures.total):
            own = values[numbers]
            figures[name] = _rounded(own) if self.image.dtype.kind == "f" else own.astype(np.int64)
        return {
            f"intensity_{name}_{channel}": values[:, index]
            for index, channel in enumerate(channel_names(self.image))
            for name, values in figures.items()
        }


def channel_names(image: Image) -> list[str]:
    """The file's names if they tell the channels apart, and else numbers from 1."""
    names = list(image.channel_names or (("red", "green", "blue") if image.is_colour else ()))
    return names if len(set(filter(None, names))) == image.channels else [str(n + 1) for n in range(image.channels)]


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


def _rounded(values: np.ndarray) -> np.ndarray:
    """To seven digits, or to a whole number if that has more."""
    magnitude = np.floor(np.log10(np.abs(values), out=np.zeros_like(values), where=values != 0))
    scale = 10 ** np.clip(6 - magnitude, 0, 22)
    return np.rint(values * scale) / scale


def _cells(values: np.ndarray) -> Sequence[Any]:
    if values.dtype.kind == "f" and np.isnan(values).any():
        return [None if math.isnan(value) else value for value in values.tolist()]
    return values.tolist()
