"""A CSV table of clicks, boxes or diameters, or ImageJ's Results. docs/import-export.md lists the columns."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from boxnet.annotations.box import TiltedBox
from boxnet.annotations.formats import imagej, yolo
from boxnet.annotations.formats.entry import Entry
from boxnet.annotations.formats.geometry import are_diameters, is_rectangle, rectangle, spanning, touches_each_side
from boxnet.annotations.formats.imported_images import ImportedImages
from boxnet.annotations.formats.table_cells import Row, Table, is_number, number, read_cells
from boxnet.annotations.formats.table_header import find_header, plain
from boxnet.annotations.formats.table_roles import check_slices, settle_roles
from boxnet.annotations.formats.table_units import PIXELS, fitting_calibration, imagej_calibrations, pixel_size
from boxnet.errors import BoxNetError
from boxnet.imaging import Image

_NO_FINDING = re.compile(r"no(findings?|objects?|lesions?)")
_NOTHING = re.compile(r"normal|negative|healthy|none|nothing|empty|background|bg|nan?|")
_FRACTION = re.compile(r"0?[.,]\d|[\d.,]+[eE]-|[\d.,]+ ?%")
_DIAMETERS = re.compile(r"recist|diameter|calip+er", re.IGNORECASE)


@dataclass(frozen=True)
class TableOptions:
    """A user's answers to what tables leave open.

    Attributes:
        columns: the name of the column that has a role, or "" for none.
        unit: of the coordinates.
        shape: what two or four points in a row are: "box", "diameters" or "extremes".
        no_finding: classes that say that an image holds nothing.
    """

    columns: Mapping[str, str] = field(default_factory=dict)
    unit: str | None = None
    shape: str | None = None
    no_finding: tuple[str, ...] = ()


def read(path: Path, text: str, images: ImportedImages, options: TableOptions, names: Mapping[int, str]) -> None:
    """Read a table with one object, or one click, a row. ``names`` are those of classes that it gives by number."""
    if (found := find_header(text, options.columns)) is None:
        raise BoxNetError(
            f"{path}: no header with the columns x1, y1 to x2, y2 or x4, y4 or x6, y6; or xmin, ymin, xmax, ymax; or "
            "cx, cy, width, height; or x, y, width, height; or x, y. Name other columns with --column, as in xmin=NAME"
        )
    table = read_cells(path, *found)
    for role, name in options.columns.items():
        if name and role not in table.places:
            raise BoxNetError(f"{path}: has no column {name!r}; its columns are {', '.join(table.header.names)}")
    _TableReader(table, images, options, names).read()


def _is_from_imagej(table: Table) -> bool:
    """Whether it has ImageJ's bounding rectangles, or its measurements of points."""
    if table.header.layout == "point":
        return set(table.header.names) >= {"", "X", "Y"} and bool({"Area", "Mean"} & {*table.header.names})
    return table.header.layout == "corner" and table.name("xmin") == "bx"


class _TableReader:
    def __init__(self, table: Table, images: ImportedImages, options: TableOptions, names: Mapping[int, str]) -> None:
        self.table, self.images, self.options, self.names = table, images, options, names
        self.path, self.layout, self.coordinates = table.path, table.header.layout, table.header.coordinates
        self.from_imagej = _is_from_imagej(table)
        self._drop_idle_roles()
        chosen = options.columns
        if self.from_imagej and self._has_titles():
            table.places["title"], chosen = table.places.pop("label"), {"image": "", **chosen}
        settle_roles(table, chosen, images)
        self.rows = table.rows()
        if "title" in table.places:
            self._read_titles()
        self.shape = options.shape or self._shape()
        if self.shape and not options.shape:
            images.notes.append(f"{self.path}: its points are taken as {self.shape} (--shape says otherwise)")

    def read(self) -> None:
        for name, rows in self._by_image().items():
            size = self._stated_size(rows)
            if name is None:
                others = imagej.image_names(self.path) if self.from_imagej else ()
                drawing = self.images.open_beside(self.path, *others, size=size)
            else:
                drawing = self.images.open(self.path, name, size=size)
            if not drawing:
                continue
            if drawing.image.is_volume:
                check_slices(self.table, self.options.columns)
            shapes = {line: row for line, row in rows.items() if not self._says_nothing_is_there(row)}
            drawing.expect(len(shapes))
            calibration = self._calibration(shapes.values(), drawing.image)
            for line, row in shapes.items():
                with drawing.entry(f"line {line}") as entry:
                    self._read_row(row, calibration, entry)
        if unused := [name for place in self.table.unused() if (name := self.table.header.names[place])]:
            self.images.notes.append(f"{self.path}: columns not used: {', '.join(unused)}")

    def _drop_idle_roles(self) -> None:
        """Keep only the roles that this layout reads, so that the other columns are reported."""
        places = self.table.places
        if "width" not in self.coordinates and "width" in places and "height" in places:
            places.setdefault("imagewidth", places["width"])
            places.setdefault("imageheight", places["height"])
        roles = {*self.coordinates, "image", "label", "slice", "group", "reader", "unit", "imagewidth", "imageheight"}
        if self.layout == "point":
            roles.add("object")
        elif self.layout != "clicks" and not self.from_imagej:  # ImageJ's angle is that of a fitted ellipse
            roles.add("angle")
        if "score" in places and any(map(_FRACTION.match, self.table.values(places["score"]))):
            roles.add("score")  # and not a grade
        self.table.places = {role: place for role, place in places.items() if role in roles}

    def _has_titles(self) -> bool:
        """Whether the Label column is ImageJ's own, which starts with the image's title."""
        if "label" in self.options.columns or self.table.name("label") != "label":
            return False
        titles = {cell.split(":")[0] for cell in self.table.values(self.table.places["label"])}
        return any(self.images.match(title) or re.search(r"\.[a-z]{3,4}$", title, re.IGNORECASE) for title in titles)

    def _read_titles(self) -> None:
        """A Label is the image's title, then the ROI's name if it has one, then in a stack the slice's label."""
        parts = {line: row["title"].split(":") for line, row in self.rows.items()}
        in_stack = "slice" in self.table.places
        rois = {line: each[1] for line, each in parts.items() if len(each) == 2 + in_stack}
        classes = imagej.class_names(list(rois.values()))
        titles = {each[0] for each in parts.values()}
        is_working_copy = len(titles) == 1 and not self.images.match(*titles)  # such as "Mask of scan.tif"
        for line, row in self.rows.items():
            if not is_working_copy:
                row.setdefault("image", parts[line][0])
            if line in rois and (label := classes[rois[line]]):
                row.setdefault("label", label)

    def _by_image(self) -> dict[str | None, dict[int, Row]]:
        by_image: dict[str | None, dict[int, Row]] = defaultdict(dict)
        for line, row in self.rows.items():
            if row.get("image") != "":
                by_image[row.get("image")][line] = row
            elif any(re.search(r"\d", row[role]) for role in self.coordinates):
                raise BoxNetError(f"{self.path}: line {line} names no image")
            else:
                self.images.left_out["rows with no image and no coordinates"] += 1
        return by_image

    def _values(self, row: Row) -> np.ndarray:
        """A row's pairs of numbers. Four extreme points may fill either end of six pairs of columns."""
        pairs = zip(self.coordinates[::2], self.coordinates[1::2], strict=True)
        filled = [(x, y) for x, y in pairs if self.layout != "clicks" or row[x] or row[y]]
        return np.array([(number(row, x), number(row, y)) for x, y in filled])

    def _sound_values(self, rows: Iterable[Row]) -> np.ndarray:
        """``_values`` of the rows that fill each column with a number. Faults are reported when a row is read."""
        sound = []
        for row in rows:
            with suppress(ValueError):
                sound.append([number(row, role) for role in self.coordinates])
        values = np.reshape(sound, (-1, len(self.coordinates) // 2, 2))
        return values[np.isfinite(values).all((1, 2))]

    def _shape(self) -> str | None:
        """Numbered points are a box's corners or extreme points, unless the table shows that they are diameters."""
        if self.coordinates[-1] not in ("y1", "y2", "y4"):
            return None
        labels = [row.get("label", "") for row in self.rows.values()]
        if _DIAMETERS.search(self.path.stem) or (labels and all(map(_DIAMETERS.search, labels))):
            return "diameters"
        values = self._sound_values(self.rows.values())
        if not len(values):
            return None
        mentioned = any(map(_DIAMETERS.search, self.table.header.names))
        if self.layout == "clicks":
            crossing = [ends for ends in values if are_diameters(ends) and not is_rectangle(ends)]
            upright = [touches_each_side(TiltedBox.from_clicks(ends), 0.05) for ends in crossing]
            are_extremes = len(crossing) < 0.9 * len(values) or (np.mean(upright) >= 0.9 and not mentioned)
            return None if are_extremes else "diameters"
        sides = values[:, 1] - values[:, 0]
        thin = np.abs(sides).min(1) * 10 < np.abs(sides).max(1)
        if mentioned or (sides < 0).any(1).mean() > 0.1 or thin.mean() > 0.5:
            raise BoxNetError(
                f"{self.path}: its two points a row may be a box's corners or the ends of a diameter; "
                "pass --shape box or --shape diameters"
            )
        return None

    def _stated_size(self, rows: Mapping[int, Row]) -> tuple[str | None, str | None]:
        """The size of the image for which the rows were made. A plain "width" may instead be each shape's own."""
        sizes = {(row.get("imagewidth", ""), row.get("imageheight", "")) for row in rows.values()} - {("", "")}
        if len(sizes) != 1 or not all(map(is_number, size := sizes.pop())):
            return None, None
        values = self._sound_values(rows.values())
        if self.table.name("imagewidth") == "width" and self.layout in ("corners", "clicks") and len(values):
            lengths = np.array(size, dtype=float)
            if (np.abs(np.ptp(values, axis=1) - lengths) <= 1.5).all() or (values > 1.1 * lengths).any():
                return None, None
        return size

    def _says_nothing_is_there(self, row: Row) -> bool:
        label = plain(row.get("label", ""))
        if _NO_FINDING.fullmatch(label) or label in map(plain, self.options.no_finding):
            return True
        cells = {row[role] for role in self.coordinates}
        return bool(_NOTHING.fullmatch(label)) and (cells <= {"", "0", "0.0"} or cells <= {"-1", "-1.0"})

    def _calibration(self, rows: Iterable[Row], image: Image) -> tuple[np.ndarray, np.ndarray]:
        """The size of a pixel in the table's unit, and where its (0, 0) lies from the corner of the image."""
        rows, corner = list(rows), np.zeros(2)
        units = self.table.units | {row["unit"].casefold() for row in rows if row.get("unit")}
        units = {"px" if unit in PIXELS else unit for unit in ([self.options.unit] if self.options.unit else units)}
        values = self._sound_values(rows)
        if len(units) > 1:
            raise BoxNetError(f"{self.path}: mixes the units {' and '.join(sorted(units))}")
        if self.from_imagej and not units and self.layout == "point":
            size, origin = next(imagej_calibrations(image))
            return size, origin + 0.5  # a point counts from a pixel's centre
        if self.from_imagej and not units:
            decimals = max((len(row[role].partition(".")[2]) for row in rows for role in self.coordinates), default=0)
            size, origin = fitting_calibration(self.path, values, decimals or 3, image)
            if (size != 1).any():
                self.images.notes.append(f"{self.path}: taken as calibrated, at {size[0]:g} units a pixel")
            return size, origin
        if not units and self._holds_fractions:
            units = {"fraction"}
        if units <= {"px"}:
            return np.ones(2), corner if self.from_imagej and self.layout == "corner" else corner + 0.5
        (unit,) = units
        if image.affine is not None and unit not in ("fraction", "%") and not self.options.unit:
            raise BoxNetError(
                f"{self.path}: its {unit} may be positions in the scanner's space, which BoxNet does not read from "
                "a table; pass --unit mm or um if they count from the image's top-left corner"
            )
        return pixel_size(self.path, unit, image), corner

    @cached_property
    def _holds_fractions(self) -> bool:
        """Whether every shape would lie within the first pixel."""
        values = self._sound_values(self.rows.values())
        return bool(len(values) and np.abs(values).max() <= 1.05 and (values % 1).any())

    def _read_row(self, row: Row, calibration: tuple[np.ndarray, np.ndarray], entry: Entry) -> None:
        entry.label, entry.group, entry.author = row.get("label"), row.get("group") or None, row.get("reader")
        entry.predicted = bool(row.get("score"))
        if is_number(row.get("label", "")) and (self.names or self.table.name("label").endswith("id")):
            entry.label = yolo.class_name(number(row, "label"), self.names)
        if row.get("slice"):
            if not (index := number(row, "slice")).is_integer():
                raise ValueError(f"its slice {row['slice']} is not a whole number")
            entry.slice = int(index) - self.from_imagej  # which counts from 1
        if not any(row[role] for role in self.coordinates):
            raise ValueError(f'has a label but no coordinates (--no-finding "{row.get("label")}" makes it background)')
        size, origin = calibration
        values = self._values(row) / size
        self._read_shape(row, values + origin, values[-1], entry)

    def _read_shape(self, row: Row, points: np.ndarray, size: np.ndarray, entry: Entry) -> None:
        degrees = number(row, "angle") if row.get("angle") else 0.0
        numbered = self.coordinates[-1] in ("y1", "y2", "y4", "y6") and len(points) <= 4
        if self.layout == "point":
            entry.group = row.get("object") or entry.group
            entry.point(*points)
        elif numbered and self.shape == "diameters":
            (entry.line if len(points) == 2 else entry.diameters)(points)
        elif self.layout == "clicks":
            is_box = numbered and (self.shape == "box" or (self.shape is None and is_rectangle(points)))
            (entry.box if is_box else entry.clicks)(points)
        elif self.layout == "corners":
            entry.box(spanning(points, degrees))
        elif self.layout == "centre":
            entry.box(rectangle(points[0], size, degrees))
        elif degrees:
            raise ValueError(
                "an angle with a corner and a size has no agreed pivot; name the centre's columns cx and cy, "
                "or pass --column angle= if the angle is not the box's"
            )
        else:
            entry.box(spanning([points[0], points[0] + size]))
