"""MONAI and Decathlon datalists, and the ``dataset.json`` of Decathlon and nnU-Net."""

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from boxnet.errors import BoxNetError
from boxnet.files import read_json

SECTIONS = ("training", "train", "validation", "val", "test", "testing")


def listed_files(path: Path, key: Literal["image", "label"] = "image") -> Iterator[tuple[Path, Path]]:
    """Each entry that has ``key``, from every section: its image and that file, relative to the datalist's folder."""
    content = read_json(path)
    sections = [content.get(key) for key in SECTIONS] if isinstance(content, dict) else [content]
    for entry in (entry for section in sections if isinstance(section, list) for entry in section):
        entry = entry if isinstance(entry, dict) else {"image": entry}
        if key == "image" or key in entry:
            yield _file(path, entry.get("image")), _file(path, entry.get(key))


def dataset_of(file: Path) -> dict[str, Any]:
    """The ``dataset.json`` that describes a file in a folder such as ``imagesTr`` or ``labelsTs``; else empty."""
    folder = file.absolute().parent
    if folder.name.startswith(("imagesT", "labelsT")):
        with suppress(BoxNetError, OSError):
            if isinstance(content := read_json(folder.parent / "dataset.json"), dict):
                return content
    return {}


def channel_files(file: Path) -> list[tuple[str, Path]]:
    """The name and file of each channel, if nnU-Net's ``dataset.json`` makes ``file`` one of an image's several."""
    found = re.fullmatch(r"(.+_)\d{4}(\..+)", file.name)
    names = (
        dataset_of(file).get("channel_names") if found and file.absolute().parent.name.startswith("images") else None
    )
    if not (found and isinstance(names, dict) and len(names) > 1):
        return []
    return [(str(names.get(str(n), "")), file.with_name(f"{found[1]}{n:04}{found[2]}")) for n in range(len(names))]


def _file(datalist: Path, name: Any) -> Path:
    if isinstance(name, list) and len(name) > 1:
        first, *others = (_file(datalist, one) for one in name)
        if [first, *others] == [file for _, file in channel_files(first)]:
            return first
        raise BoxNetError(f"{datalist}: an entry lists {len(name)} files as one image; save its channels in one file")
    name = name[0] if isinstance(name, list) and name else name
    if not isinstance(name, str) or not name or "\0" in name:
        raise BoxNetError(f'{datalist}: not a datalist: each entry must be a file name or have an "image"')
    return datalist.parent / name.replace("\\", "/")
