"""The one CSV writer."""

import codecs
import csv
from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from shutil import copyfileobj
from typing import Any

from boxnet.files import atomic

_FORMULA_STARTS = tuple("=+-@＝＋－＠")


def write_csv(path: Path, columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> None:
    """Write UTF-8 CSV atomically. Text is quoted, and text that a spreadsheet would run gets a leading apostrophe.

    A file with accents starts with a byte order mark, without which Excel would garble them.
    """
    with atomic(path) as plain:
        with plain.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            csv.writer(file).writerow(map(_text, columns))
            cells = ([_text(cell) if isinstance(cell, str) else cell for cell in map(row.get, columns)] for row in rows)
            csv.writer(file, quoting=csv.QUOTE_NONNUMERIC).writerows(cells)
        if not _is_ascii(plain):
            with atomic(plain) as marked, marked.open("wb") as target, plain.open("rb") as source:
                target.write(codecs.BOM_UTF8)
                copyfileobj(source, target)


def _text(text: str) -> str:
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text


def _is_ascii(path: Path) -> bool:
    with path.open("rb") as file:
        return all(map(bytes.isascii, iter(partial(file.read, 2**20), b"")))
