"""A CSV table of clicks or boxes, in BoxNet's own coordinates. docs/import-export.md lists the columns."""

import csv
import io
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from boxnet.annotations.formats.album import Album
from boxnet.annotations.formats.drawing import Entry
from boxnet.annotations.formats.geometry import is_rectangle, rectangle, spanning
from boxnet.errors import BoxNetError

type Row = dict[str, str]
type Lines = Iterator[tuple[int, list[str]]]

MAX_TITLE_ROWS = 20
# Each column's names, the most telling first. Letter case, spaces, punctuation and a unit in brackets do not count.
_COLUMNS = {
    "image": "image imagename imagefile imagepath filename file filepath path imageid",
    "label": "label class classname labelname category",
    "slice": "slice frame z",
    "group": "group groupid",
    "object": "object objectid id",
    "angle": "angle rotation",
    "xmin": "xmin left xtl bx bboxx",
    "ymin": "ymin top ytl by bboxy",
    "xmax": "xmax right xbr",
    "ymax": "ymax bottom ybr",
    "width": "width w bboxwidth",
    "height": "height h bboxheight",
    "cx": "cx xcenter xcentre centerx centrex",
    "cy": "cy ycenter ycentre centery centrey",
}
# The first layout whose columns are all there is used.
_LAYOUTS = [
    ("clicks", "x1 y1 x2 y2 x3 y3 x4 y4 x5 y5 x6 y6"),
    ("clicks", "x1 y1 x2 y2 x3 y3 x4 y4"),
    ("corners", "xmin ymin xmax ymax"),
    ("corners", "x1 y1 x2 y2"),
    ("centre", "cx cy width height"),
    ("corner", "xmin ymin width height"),
    ("corner", "x y width height"),
    ("point", "x y"),
]
_SPACER = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


def recognises(text: str) -> bool:
    """Whether a text has the header of a layout near its top."""
    return _find_header(text) is not None


def read(path: Path, text: str, album: Album) -> None:
    """Read a table with one object, or one click, a row."""
    found = _find_header(text)
    if found is None:
        raise BoxNetError(f"{path}: no header with the columns x1, y1 to x6, y6, or xmin, ymin, xmax, ymax, or x, y")
    kind, columns, header, body = found
    rows = _rows(path, columns, header, body)
    _normalise_numbers(path, rows, [*columns, "angle", "slice"])
    by_image = defaultdict(list)
    for line, row in rows.items():
        if row.get("image") != "":
            by_image[row.get("image")].append(line)
        elif any(re.search(r"\d", row[key]) for key in columns):  # else it is a row of units, or a remark
            raise BoxNetError(f"{path}: line {line} names no image")
    for name, lines in by_image.items():
        if drawing := album.open_beside(path) if name is None else album.open(path, name):
            drawing.expect(len(lines))
            for line in lines:
                with drawing.entry(f"line {line}") as entry:
                    _read_row(rows[line], kind, columns, entry)


def _lines(text: str, separator: str) -> Lines:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _find_header(text: str) -> tuple[str, list[str], list[str], Lines] | None:
    """The layout, its columns, the header and the lines below it. The separator is the one that yields a header."""
    for separator in ",;\t|":
        lines = _lines(text, separator)
        with suppress(csv.Error):
            for _, header in islice(lines, MAX_TITLE_ROWS + 1):
                places = _places(header)
                for kind, columns in _LAYOUTS:
                    if places.keys() >= set(columns.split()):
                        return kind, columns.split(), header, lines
    return None


def _rows(path: Path, columns: list[str], header: list[str], body: Lines) -> dict[int, Row]:
    """The known columns of each row, by line number."""
    places, rows = _places(header), {}
    _check_header(path, header, places, columns)
    try:
        for line, cells in body:
            if any(cells[len(header) :]):
                raise BoxNetError(f"{path}: line {line} has more cells than the header")
            if cells != header:
                rows[line] = {key: cells[place] if place < len(cells) else "" for key, place in places.items()}
    except csv.Error as error:
        raise BoxNetError(f"{path}: not a CSV table ({error})") from None
    return rows


def _plain(name: str) -> str:
    return re.sub(r"[(\[]\s*(px|pixels?|deg|degrees?|°)\s*[)\]]|[\W_]", "", name.casefold())


def _places(header: list[str]) -> dict[str, int]:
    places = {_plain(name): place for place, name in enumerate(header)}
    for key, names in _COLUMNS.items():
        if found := next((name for name in names.split() if name in places), None):
            places[key] = places[found]
    return places


def _check_header(path: Path, header: list[str], places: dict[str, int], columns: list[str]) -> None:
    names = [_plain(name) for name in header]
    for key in [*columns, "image", "label", "slice"]:
        if key in places and names.count(names[places[key]]) > 1:
            raise BoxNetError(f"{path}: has two columns named {header[places[key]]!r}")
    extra = [name for name in names if re.fullmatch(r"[xy]\d+", name) and name not in columns]
    if extra and "x1" in columns:
        raise BoxNetError(f"{path}: has a column {extra[0]}, but a row takes 2, 4 or 6 points, numbered from 1")


def _normalise_numbers(path: Path, rows: dict[int, Row], columns: list[str]) -> None:
    """Rewrite numbers with a decimal point. The table as a whole shows what its commas mean."""
    cells = [(line, row, key) for line, row in rows.items() for key in columns if key in row]
    for _, row, key in cells:
        row[key] = _SPACER.sub("", unicodedata.normalize("NFKC", row[key]).replace("−", "-"))
    commas = [(line, row[key]) for line, row, key in cells if "," in row[key]]
    decimal_comma = any(not _GROUPED.fullmatch(cell) for _, cell in commas)
    if commas and not decimal_comma and not any("." in row[key] for _, row, key in cells):
        line, cell = commas[0]
        raise BoxNetError(f"{path}: line {line}: the comma in {cell} may mark decimals or thousands; save without it")
    for _, row, key in cells if commas else ():
        cell = row[key].translate(str.maketrans(",.", ".,")) if decimal_comma else row[key]
        row[key] = cell.replace(",", "" if _GROUPED.fullmatch(cell) else ".")


def _read_row(row: Row, kind: str, columns: list[str], entry: Entry) -> None:
    entry.label = row.get("label")
    entry.group = row.get("group") or None
    if row.get("slice"):
        index = _number(row, "slice")
        if not index.is_integer():
            raise ValueError(f"its slice {row['slice']} is not a whole number")
        entry.slice = int(index)
    if not any(row[key] for key in columns):
        if entry.label:
            raise ValueError("has a label but no coordinates")
        return  # an image with nothing in it
    if kind == "clicks":  # four extreme points may fill either end of six pairs of columns
        pairs = zip(columns[::2], columns[1::2], strict=True)
        columns = [key for x, y in pairs if row[x] or row[y] for key in (x, y)]
    values = np.reshape([_number(row, key) for key in columns], (-1, 2))
    points, degrees = values + 0.5, _number(row, "angle") if row.get("angle") else 0.0
    if kind == "point":
        entry.group = row.get("object") or entry.group
        entry.point(*points)
    elif kind == "clicks":
        (entry.box if is_rectangle(points) else entry.clicks)(points)
    elif kind == "corners":
        entry.box(spanning(points, degrees))
    elif kind == "centre":
        entry.box(rectangle(points[0], values[1], degrees))
    elif degrees:
        raise ValueError("an angle with a corner and a size has no agreed pivot; name the centre's columns cx and cy")
    else:
        entry.box(spanning([points[0], points[0] + values[1]]))


def _number(row: Row, key: str) -> float:
    try:
        return float(row[key])
    except ValueError:
        raise ValueError(f"its {key} is {row[key]!r}, not a number") from None
