"""Which image another tool's name for it means."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Iterator
from itertools import product
from pathlib import Path, PureWindowsPath
from urllib.parse import unquote

from boxnet.imaging import stem

_DATE = r"(19|20)\d\d(0[1-9]|1[0-2])[0-3]\d"
_LABEL_STUDIO = re.compile(rf"^(?!{_DATE})[0-9a-f]{{8}}(-|__)")
_ROBOFLOW = re.compile(r"(_(jpe?g|png|bmp|tiff?|webp|gif))+\.rf\.[0-9a-z]{16,}.*", re.IGNORECASE)
_NNUNET = re.compile(r"_0000$")


class ImageNames:
    """Finds a stem by its name, also where a tool has changed that name."""

    def __init__(self, stems: Collection[str]) -> None:
        self._stems = stems
        self._loosely: dict[str, list[str]] = defaultdict(list)
        self._originally: dict[str, list[str]] = defaultdict(list)
        self._nested: dict[str, list[str]] = defaultdict(list)
        for name in stems:
            if "/" in name:
                self._nested[name.rpartition("/")[2]].append(name)
            else:
                self._loosely[_loose(name)].append(name)
                self._originally[_words(_NNUNET.sub("", original(name)))].append(name)

    def match(self, name: str) -> str | None:
        """The stem of the image that a tool calls ``name``: a path from any system, with or without extension."""
        return next((found[0] for found in self._candidates(name) if len(found) == 1), None)

    def _candidates(self, name: str) -> Iterator[list[str]]:
        """The stems that fit, from the strictest reading of the name to the loosest."""
        base = unicodedata.normalize("NFC", PureWindowsPath(name.strip()).name)
        if not base:
            return
        spellings = [base, stem(Path(base))]
        spellings += [original(unquote(each)) for each in spellings]
        folders = [unicodedata.normalize("NFC", part) for part in PureWindowsPath(name.strip()).parts[:-1]]
        for first, spelling in product(range(len(folders)), spellings):
            yield [nested] if (nested := "/".join([*folders[first:], spelling])) in self._stems else []
        for spelling in spellings:
            yield [spelling] if spelling in self._stems else []
        for spelling in spellings:
            yield self._loosely.get(_loose(spelling), [])
        for spelling in spellings:
            fitting = self._originally.get(_words(spelling), [])
            # Two copies that a tool has named differently may have been flipped or cropped differently.
            yield [each for each in fitting if (original(base) == base) != (_NNUNET.sub("", original(each)) == each)]
        for spelling in spellings:
            yield self._nested.get(spelling, [])


def original(name: str) -> str:
    """A file name without what Label Studio puts before it, and Roboflow after it."""
    return _ROBOFLOW.sub("", _LABEL_STUDIO.sub("", name))


def own_name(source: Path) -> str:
    """The path of an annotation file, less its extension."""
    return re.sub(r"(\.mrk)?\.\w+$", "", str(source), flags=re.IGNORECASE)


def _loose(name: str) -> str:
    """A name without what web servers and other file systems change: letter case, spaces and punctuation."""
    return re.sub(r"[^-\w.]", "", unicodedata.normalize("NFKC", name).replace(" ", "_")).rstrip(".").casefold()


def _words(name: str) -> str:
    """A name without any of its separators' spelling, since Roboflow makes hyphens of them."""
    return " ".join(re.findall(r"[^\W_]+", name.casefold()))
