"""Finding a table's header, and what its columns are called."""

import csv
import io
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

type Lines = Iterator[tuple[int, list[str]]]

MAX_TITLE_ROWS = 20
# Each role's names, the most telling first. Letter case, spaces, punctuation and a unit do not count.
_NAMES = {
    "image": "image imagename imagefile imagefilename imagepath filename file filepath path imageid imageindex img",
    "label": "label class classname labelname category categoryname findinglabel classid categoryid labelid",
    "slice": "slice sliceindex z zindex frame frameindex",
    "group": "group groupid",
    "object": "object objectid id",
    "reader": "reader readerid annotator annotatorid rater raterid radid radiologist observer",
    "score": "score confidence conf probability",
    "unit": "unit units",
    "angle": "angle rotation",
    "xmin": "xmin minx left xtl bx",
    "ymin": "ymin miny top ytl by",
    "xmax": "xmax maxx right xbr",
    "ymax": "ymax maxy bottom ybr",
    "width": "bboxwidth boxwidth w width",
    "height": "bboxheight boxheight h height",
    "imagewidth": "imagewidth imgwidth imagew imgw width",
    "imageheight": "imageheight imgheight imageh imgh height",
    "cx": "cx xcenter xcentre centerx centrex",
    "cy": "cy ycenter ycentre centery centrey",
    "x": "bboxx boxx x",
    "y": "bboxy boxy y",
} | {f"{axis}{number}": f"{axis}{number}" for number in range(7) for axis in "xy"}
ROLES = tuple(_NAMES)
# The first layout whose columns are all there is used.
_LAYOUTS = [
    ("clicks", "x1 y1 x2 y2 x3 y3 x4 y4 x5 y5 x6 y6"),
    ("clicks", "x1 y1 x2 y2 x3 y3 x4 y4"),
    ("corners", "xmin ymin xmax ymax"),
    ("corners", "x1 y1 x2 y2"),
    ("corners", "x0 y0 x1 y1"),
    ("centre", "cx cy width height"),
    ("corner", "xmin ymin width height"),
    ("corner", "x y width height"),
    ("point", "x y"),
]
_UNIT = re.compile(r"(?:\s*[(\[]\s*|[_ ])(px|pixels?|deg|degrees?|°|[ncmuμ]m|microns?|%)\s*[)\]]?$")


@dataclass(frozen=True)
class Header:
    """The line that names a table's columns.

    Attributes:
        places: the position of the column that has each role.
        layout: the kind of shape that a row holds.
        coordinates: the roles of that layout.
    """

    names: list[str]
    places: dict[str, int]
    layout: str
    coordinates: list[str]


def find_header(text: str, chosen: Mapping[str, str]) -> tuple[Header, Lines] | None:
    """The header and the lines below it. The separator is the one that yields a header.

    ``chosen`` gives a role the name of its column, or "" for none.
    """
    for separator in ",;\t|":
        lines = _lines(text, separator)
        with suppress(csv.Error):
            for _, names in islice(lines, MAX_TITLE_ROWS + 1):
                places = _places(names, chosen)
                for layout, roles in _LAYOUTS:
                    if places.keys() >= set(roles.split()):
                        return Header(names, places, layout, roles.split()), lines
    return None


def plain(name: str) -> str:
    """A column's name in lower case, without its unit, spaces and punctuation."""
    return re.sub(r"[\W_]", "", without_unit(name))


def without_unit(text: str) -> str:
    """A column's name, or a cell, in lower case and without the unit at its end."""
    return _UNIT.sub("", text.casefold())


def unit_in(name: str) -> str | None:
    """The unit at the end of a column's name, as in "x (mm)" or "x_mm"."""
    return found[1] if (found := _UNIT.search(name.casefold())) else None


def known_roles(name: str) -> list[str]:
    """The roles that a column of this name may have."""
    return [role for role, known in _NAMES.items() if plain(name) in known.split()]


def _lines(text: str, separator: str) -> Lines:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    for row in reader:
        if any(cells := [cell.strip() for cell in row]):
            yield reader.line_num, cells


def _places(names: list[str], chosen: Mapping[str, str]) -> dict[str, int]:
    # Of "x (mm)" and "x (px)", the later in this order is taken.
    order = sorted(range(len(names)), key=lambda place: (unit_in(names[place]) or "px").startswith("p"))
    columns = {plain(names[place]): place for place in order}
    columns = {re.sub(r"^b?box", "", name): place for name, place in columns.items()} | columns
    places = {}
    for role, name in chosen.items():
        if name and (name in names or plain(name) in columns):
            places[role] = names.index(name) if name in names else columns[plain(name)]
    for role, known in _NAMES.items():
        free = [columns[name] for name in known.split() if name in columns and columns[name] not in places.values()]
        if free and role not in chosen:
            places[role] = free[0]
    return places
