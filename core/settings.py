"""Values as they arrive from a config or a command line."""

import math
import re
from pathlib import Path
from typing import Any

from boxnet.errors import BoxNetError


def as_path(value: Any) -> Path:
    """A path, even one that a command line has turned into a number."""
    return Path(str(value)).expanduser()


def as_spacing(value: Any) -> tuple[float, ...] | None:
    """One to three pixel sizes in millimetres, or None."""
    if value is None:
        return None
    if isinstance(value, str) and (digits := re.fullmatch(r"\s*(\d+),(\d+)\s*", value)):
        value = _with_decimal_point(*digits.groups())
    try:
        sizes = tuple(map(float, value if isinstance(value, list | tuple) else str(value).split(",")))
    except TypeError, ValueError:
        sizes = ()
    if not 1 <= len(sizes) <= 3 or not all(0 < size < math.inf for size in sizes):
        raise BoxNetError(f"spacing: needs one to three sizes in millimetres, such as 0.5 or 0.5,0.5,2; not {value!r}")
    return sizes


def _with_decimal_point(before: str, after: str) -> str:
    """One size with a decimal comma, such as "0,5", unless that could as well be two sizes."""
    if not before.startswith("0") and not after.startswith("0"):
        raise BoxNetError(
            f"spacing: {before},{after} may mean {before}.{after} mm, or {before} × {after} mm; "
            f"write {before}.{after} or {before}.0,{after}.0"
        )
    return f"{before}.{after}"
