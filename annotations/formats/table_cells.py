"""A table's cells, as text and as numbers."""

import csv
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

from boxnet.annotations.formats.table_header import Header, Lines, plain, unit_in, without_unit
from boxnet.errors import BoxNetError

type Row = dict[str, str]

_MISSING = {"", "nan", "na", "n/a", "#n/a", "null", "none", "-", "–"}
_SPACER = re.compile(r"(?<=\d)[ '’](?=\d{3}(?!\d))")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")


@dataclass
class Table:
    """The rows below a header.

    Attributes:
        cells: of each row by its line number, one for each column.
        places: the position of the column that has each role, as far as that is settled.
        units: those that the header or the cells give the coordinates.
    """

    path: Path
    header: Header
    cells: dict[int, list[str]]
    places: dict[str, int]
    units: set[str]

    def values(self, place: int) -> list[str]:
        """The cells of one column that are not empty."""
        return [cells[place] for cells in self.cells.values() if cells[place]]

    def name(self, role: str) -> str:
        """The plain name of the column with a role, or "" if there is none."""
        return plain(self.header.names[self.places[role]]) if role in self.places else ""

    def unused(self) -> list[int]:
        """The positions of the columns that hold something and have no role."""
        places = range(len(self.header.names))
        return [place for place in places if place not in self.places.values() and self.values(place)]

    def rows(self) -> dict[int, Row]:
        """The cells of each row by their role, with a decimal point in numbers and nothing for "NaN" and the like."""
        rows = {line: {role: cells[at] for role, at in self.places.items()} for line, cells in self.cells.items()}
        for row in rows.values():
            if all(row[role].casefold() in _MISSING for role in self.header.coordinates):
                row |= dict.fromkeys(self.header.coordinates, "")
        numeric = [*self.header.coordinates, "angle", "slice", "imagewidth", "imageheight"]
        _normalise_numbers(self.path, rows, numeric)
        return rows


def read_cells(path: Path, header: Header, body: Lines) -> Table:
    """Read the lines below a header. Repeats of the header and a row of units are no rows."""
    _check_header(path, header)
    places, width = [header.places[role] for role in header.coordinates], len(header.names)
    table = Table(path, header, {}, dict(header.places), set())
    table.units = {unit for place in places if (unit := unit_in(header.names[place]))}
    try:
        for line, cells in body:
            if any(cells[width:]):
                raise BoxNetError(f"{path}: line {line} has more cells than the header")
            cells = [*cells, *[""] * width][:width]
            if cells == header.names:
                continue
            units = {place: unit for place in places if (unit := unit_in(f" {cells[place]}"))}
            table.units.update(units.values())
            for place in units:
                cells[place] = without_unit(f" {cells[place]}").strip()
            if not units or any(cells[place] for place in places):
                table.cells[line] = cells
    except csv.Error as error:
        raise BoxNetError(f"{path}: not a CSV table ({error})") from None
    return table


def number(row: Row, role: str) -> float:
    """A cell's value, or a ``ValueError`` that quotes it."""
    try:
        return float(row[role])
    except ValueError:
        raise ValueError(f"its {role} is {row[role]!r}, not a number") from None


def is_number(cell: str) -> bool:
    """Whether a cell is a number, with any marks for decimals and thousands."""
    return bool(re.fullmatch(r"[-+−]?[\d.,' ]*\d[\d.,]*(e[-+]?\d+)?|nan", cell.casefold()))


def _check_header(path: Path, header: Header) -> None:
    names = [(plain(name), unit_in(name)) for name in header.names]
    for role in [*header.coordinates, "image", "label", "slice"]:
        if role in header.places and names.count(names[header.places[role]]) > 1:
            raise BoxNetError(f"{path}: has two columns named {header.names[header.places[role]]!r}")
    extra = [name for name, _ in names if re.fullmatch(r"[xy]\d+", name) and name not in header.coordinates]
    if extra and "x1" in header.coordinates:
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
