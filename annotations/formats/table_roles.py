"""Which columns name the image, the class and the slice, where their names alone do not settle it."""

import re
from collections.abc import Mapping
from pathlib import Path

from boxnet.annotations.formats.imported_images import ImportedImages
from boxnet.annotations.formats.table_cells import Table, is_number
from boxnet.annotations.formats.table_header import known_roles, plain
from boxnet.errors import BoxNetError
from boxnet.imaging.names import extension

_IMAGE = re.compile(r"image|img|file|slide|scan|case|patient|subject|series|study|sample|photo|picture")
_CLASS = re.compile(r"class|label|categ|type|kind|finding|diagnos|species|organ|structure|^(cls|name|tag)$")
_SLICE = re.compile(r"slice|frame|plane|page|instance|section|layer|^(z|k|t|time|depth)$")
_MEASURE = re.compile(r"width|height|size|thick|spacing|count|score|prob|conf|area")
_REMARK = re.compile(r"note|comment|remark|date|time|colou?r|split|fold|source|author|user|id$")


def settle_roles(table: Table, chosen: Mapping[str, str], images: ImportedImages) -> None:
    """Give roles to the columns that plainly have them, and ask about any other that may name an image or a class."""
    if "label" not in chosen and "label" in table.places and _names_files(table.values(table.places["label"])):
        table.places.setdefault("image", table.places.pop("label"))
    if "image" not in chosen and not (
        "image" in table.places and _names_an_image(table, table.places["image"], images)
    ):
        _settle_image(table, images)
    if "label" not in chosen and "label" not in table.places:
        _settle_label(table, images)


def check_slices(table: Table, chosen: Mapping[str, str]) -> None:
    """For a volume: ask about a column that may count slices, or time frames beside them."""
    rivals = [place for place in _unused_like(table, _SLICE) if _holds_numbers(table, place)]
    if "slice" in table.places:
        own = table.values(table.places["slice"])
        rivals = [place for place in rivals if "slice" in known_roles(table.header.names[place])]
        rivals = [place for place in rivals if len(set(table.values(place))) > 1 and table.values(place) != own]
    if rivals and "slice" not in chosen:
        raise _question(table, "slice", "count slices from 0", rivals)


def _settle_image(table: Table, images: ImportedImages) -> None:
    named = _unused_like(table, _IMAGE)
    likely = [place for place in table.unused() if place in named or _holds_only_names(table, place, images)]
    found = [place for place in likely if _names_an_image(table, place, images)]
    if found and len({tuple(map(images.match, table.values(place))) for place in found}) == 1:
        _take(table, "image", found[0], images)
    elif "image" not in table.places and (doubtful := found or _varying(table, named)):
        raise _question(table, "image", "name the image", doubtful)


def _settle_label(table: Table, images: ImportedImages) -> None:
    named = [place for place in _unused_like(table, _CLASS) if not _IMAGE.search(plain(table.header.names[place]))]
    if len(named) == 1 and plain(table.header.names[named[0]]) != "name":
        _take(table, "label", named[0], images)
        return
    remarks = _unused_like(table, _REMARK) + _unused_like(table, _IMAGE)
    words = [place for place in table.unused() if place not in remarks and not _holds_numbers(table, place)]
    if doubtful := _varying(table, sorted({*named, *words})):
        raise _question(table, "label", "name the class", doubtful)


def _holds_numbers(table: Table, place: int) -> bool:
    values = table.values(place)
    return 2 * sum(map(is_number, values)) >= len(values)


def _names_files(values: list[str]) -> bool:
    return bool(values) and all(extension(Path(value)) for value in values)


def _names_an_image(table: Table, place: int, images: ImportedImages) -> bool:
    return any(map(images.match, set(table.values(place))))


def _holds_only_names(table: Table, place: int, images: ImportedImages) -> bool:
    """Whether a column holds images' names and nothing else. Numbers and classes may do so by chance."""
    values = table.values(place)
    if _names_files(values):
        return True
    is_class = place in _unused_like(table, _CLASS) and plain(table.header.names[place]) != "name"
    return not is_class and all(images.match(value) and not is_number(value) for value in set(values))


def _unused_like(table: Table, pattern: re.Pattern[str]) -> list[int]:
    names = {place: plain(table.header.names[place]) for place in table.unused()}
    return [place for place, name in names.items() if pattern.search(name) and not _MEASURE.search(name)]


def _varying(table: Table, places: list[int]) -> list[int]:
    return [place for place in places if len(set(table.values(place))) > 1]


def _take(table: Table, role: str, place: int, images: ImportedImages) -> None:
    table.places[role] = place
    images.notes.append(f"{table.path}: the column {table.header.names[place]!r} is taken as the {role}")


def _question(table: Table, role: str, meaning: str, places: list[int]) -> BoxNetError:
    names = [table.header.names[place] for place in places]
    return BoxNetError(
        f"{table.path}: the column {' or '.join(map(repr, names))} may {meaning}. "
        f'Pass --column "{role}={names[0]}" to use it, or --column {role}= to use none'
    )
