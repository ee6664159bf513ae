"""Many arrays in one file, so that a training set may be larger than memory."""

from collections.abc import Iterable
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.files import atomic
from boxnet.folder import damaged, read_record, write_record
from boxnet.ledger import file_hash


class ArrayCache:
    """Arrays of one type, written once and then mapped into memory."""

    def __init__(self, path: Path) -> None:
        self.path, self._index = path, path.with_suffix(".json")

    def exists(self) -> bool:
        """Whether ``write`` has finished, and the file is still as it was written. This reads all of it."""
        try:
            index = read_record(self._index)
        except BoxNetError:
            return False
        return "hash" in index and self.path.is_file() and index["hash"] == file_hash(self.path)

    def write(self, arrays: Iterable[np.ndarray]) -> None:
        """Store ``arrays``, holding one at a time."""
        self.close()
        shapes, dtype = [], ""
        with atomic(self.path) as partial, partial.open("wb") as file:
            for array in arrays:
                file.write(np.ascontiguousarray(array).data)
                shapes.append(array.shape)
                dtype = array.dtype.str
        write_record(self._index, {"dtype": dtype, "shapes": shapes, "hash": file_hash(self.path)})

    def close(self) -> None:
        """Unmap the file, so that Windows can delete it, as soon as no array of it is in use. Reading maps it again."""
        vars(self).pop("_arrays", None)

    def __getitem__(self, number: int) -> np.ndarray:
        return self._arrays[number]

    def __getstate__(self) -> dict[str, Any]:
        """A loader's worker maps the file for itself."""
        return {name: value for name, value in vars(self).items() if name != "_arrays"}

    @cached_property
    def _arrays(self) -> list[np.ndarray]:
        index = read_record(self._index)
        ends = np.cumsum([prod(shape) for shape in index.get("shapes", ())])
        if not index or self.path.stat().st_size != ends[-1] * np.dtype(index["dtype"]).itemsize:
            raise damaged(self.path)
        parts = np.split(np.asarray(np.memmap(self.path, index["dtype"], "r")), ends[:-1])
        return [part.reshape(shape) for part, shape in zip(parts, index["shapes"], strict=True)]
