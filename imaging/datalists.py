"""MONAI and Decathlon datalists, and the ``dataset.json`` of Decathlon and nnU-Net."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from boxnet.errors import BoxNetError
from boxnet.files import read_json


def listed_files(path: Path, key: Literal["image", "label"] = "image") -> Iterator[tuple[Path, Path]]:
    """Each entry that has ``key``, from every section: its image and that file, relative to the datalist's folder."""
    content = read_json(path)
    if isinstance(content, dict):
        sections = [content.get(key) for key in ("training", "train", "validation", "val", "test", "testing")]
    else:
        sections = [content]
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


def _file(datalist: Path, name: Any) -> Path:
    if isinstance(name, list) and len(name) > 1:
        raise BoxNetError(f"{datalist}: an entry lists {len(name)} files as one image; save its channels in one file")
    name = name[0] if isinstance(name, list) and name else name
    if not isinstance(name, str) or not name or "\0" in name:
        raise BoxNetError(f'{datalist}: not a datalist: each entry must be a file name or have an "image"')
    return datalist.parent / name.replace("\\", "/")
