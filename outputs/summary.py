"""``summary.csv`` and ``wells.csv``: the objects of each class, counted and measured for each image and each well."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from boxnet.imaging import Image
from boxnet.outputs.csv_file import write_csv

SIZES = ("area_um2", "volume_um3", "volume_ml", "area_mm2", "volume_mm3", "pixels")  # the handiest first
BINS_AN_OCTAVE = 4
_AVERAGED = re.compile("confidence|children|perimeter_|major_axis_|minor_axis_|eccentricity|solidity|circularity")
_ROWS = "ABCDEFGHIJKLMNOP"
_WELL = re.compile(r"(?<![A-Za-z0-9])(?:([A-P])(\d\d)(?![0-9])|r(\d\d)c(\d\d))")  # as in B02_s1, and in r02c02f01

type Row = dict[str, Any]


def describe_image(image: Image, columns: Sequence[str], likeness: float) -> Row:
    """What the summary and the report need to know of an image whose objects have these columns."""
    pixels = image.depth * image.height * image.width
    place = {"scene": image.scene_name or None, "frame": image.frame}
    return {"columns": list(columns), "pixels": pixels, "likeness": round(float(likeness), 4), **place}


@dataclass
class Group:
    """The objects of a class, or of several, in some images.

    Attributes:
        pixels: of those images.
        sums: of each column. That of a size is nan if any object's is unknown.
        known: how many objects have a value in each column.
    """

    count: int = 0
    images: int = 0
    pixels: int = 0
    sums: dict[str, float] = field(default_factory=dict)
    known: Counter[str] = field(default_factory=Counter)

    @classmethod
    def of(cls, groups: Iterable[Group]) -> Group:
        """Several as one."""
        whole = cls()
        for group in groups:
            whole.add(group)
        return whole

    def add(self, other: Group) -> None:
        """Take in the objects of further images."""
        for name in self.sums | other.sums:
            absent = math.nan if name in SIZES else 0
            self.sums[name] = self.sums.get(name, absent if self.images else 0) + other.sums.get(name, absent)
        self.count += other.count
        self.images += other.images
        self.pixels += other.pixels
        self.known += other.known

    def mean(self, column: str) -> float:
        """Over the objects; nan if there is none."""
        return self.sums[column] / self.known[column] if self.known[column] else math.nan

    def figures(self) -> Row:
        """Its cells in a table."""
        figures: dict[str, float] = {"count": self.count, "fraction": self.sums["pixels"] / self.pixels}
        figures |= {size: self.sums[size] for size in SIZES[::-1] if size in self.sums}
        figures |= {name if name.startswith("intensity") else f"mean_{name}": self.mean(name) for name in self.sums}
        return {name: value if isinstance(value, int) else _tidy(value) for name, value in figures.items()}


class Summary:
    """Gathers the rows of ``objects.csv`` as they pass. It keeps a few numbers for each image, and none for an object.

    Attributes:
        groups: by stem, and then by label.
        size: the handiest column of sizes that all images have.
        sizes: by label, how many objects have a size near ``2 ** (key / BINS_AN_OCTAVE)``.
    """

    def __init__(self, labels: Sequence[str], images: Mapping[str, Row]) -> None:
        """``images`` holds what ``describe_image`` says of each stem."""
        self.labels, self.images = list(filter(None, labels)), images
        self.groups: dict[str, dict[str, Group]] = {}
        self.size = next(size for size in SIZES if all(size in about["columns"] for about in images.values()))
        self.sizes = defaultdict[str, Counter[int]](Counter)

    def gather(self, stem: str, rows: Iterable[Row]) -> Iterator[Row]:
        """Yield one image's ``rows``, and count them."""
        if stem not in self.images:
            yield from rows
            return
        about = self.images[stem]
        columns = [c for c in about["columns"] if c in SIZES or _AVERAGED.match(c) or c.startswith("intensity_mean_")]
        groups = self.groups[stem] = {
            label: Group(0, 1, about["pixels"], dict.fromkeys(columns, 0)) for label in self.labels
        }
        for row in rows:
            group = groups[row["class"]]
            group.count += 1
            for column in columns:
                if (value := row[column]) is not None:
                    group.sums[column] += value
                    group.known[column] += 1
                elif column in SIZES:
                    group.sums[column] = math.nan
            if size := row[self.size]:
                self.sizes[row["class"]][round(BINS_AN_OCTAVE * math.log2(size))] += 1
            yield row

    def write(self, folder: Path) -> None:
        """Write ``summary.csv``, and ``wells.csv`` if every image is of a well."""
        wells = {stem: _well(stem, about) for stem, about in self.images.items()}
        is_plate = bool(wells) and all(wells.values())
        rows, by_well = [], defaultdict[tuple[Any, ...], Group](Group)
        for stem, groups in self.groups.items():
            about, well = self.images[stem], wells[stem] if is_plate else {}
            for label, group in groups.items():
                place = {"scene": about["scene"], "frame": about["frame"], **well}
                rows.append({"image": stem, "class": label, **group.figures(), **place})
                if is_plate:
                    by_well[well["plate"], well["well"], about["frame"], label].add(group)
        _write(folder / "summary.csv", ["image", "class", "count"], rows)
        if is_plate:
            rows = [
                {"plate": plate, "well": well, "frame": frame, "class": label, "images": group.images} | group.figures()
                for (plate, well, frame, label), group in by_well.items()
            ]
            _write(folder / "wells.csv", ["plate", "well", "frame", "class", "images", "count"], rows)


def _write(path: Path, leading: Sequence[str], rows: Sequence[Row]) -> None:
    """Of the columns that say where an image is from, those that are blank throughout are left out."""
    blank = {name for name in ("plate", "scene", "frame") if all(row.get(name) is None for row in rows)}
    names = dict.fromkeys([*leading, *(name for row in rows for name in row)])
    write_csv(path, [name for name in names if name not in blank], rows)


def _tidy(value: float) -> float | None:
    return None if math.isnan(value) else float(f"{value:.7g}")


def _well(stem: str, about: Row) -> Row:
    """The one well that an image's name or scene gives, and what comes before it as the plate; or else nothing."""
    if {"perimeter_mm", "volume_ml"} & set(about["columns"]):  # at this scale, P01 is a patient
        return {}
    scene = re.sub(r"^([A-P])(\d)\b", r"\g<1>0\2", about["scene"] or "")
    file = re.sub(r"_s\d+(_t\d+)?$", "", stem)
    found = list(_WELL.finditer(stem)) or list(_WELL.finditer(f"{file} {scene}"))
    places = {(_ROWS.index(each[1]) + 1 if each[1] else int(each[3]), int(each[2] or each[4])) for each in found}
    if len(places) != 1 or not (1 <= min(places)[0] <= 16 and 1 <= min(places)[1] <= 24):
        return {}
    (row, column), before = min(places), found[0].string[: found[0].start()]
    return {"plate": before.rstrip("/_- ") or None, "well": f"{_ROWS[row - 1]}{column:02}"}
