"""Finding the images in a folder or a datalist."""

import os
from collections.abc import Iterator
from pathlib import Path

from boxnet.errors import BoxNetError
from boxnet.files import read_json
from boxnet.imaging.names import dicom_files_in, format_of, stem, visible


def find_images(source: Path) -> dict[str, Path]:
    """The images in a folder, one file or a MONAI or Decathlon datalist, by stem and in order of stem.

    Hidden files and files that are not images are passed over. A damaged image is listed, and fails when it is opened.
    """
    source = Path(source)
    try:
        if not source.exists():
            raise BoxNetError(f"{source}: no such file or folder")
        if source.is_dir():
            paths = list(_in_folder(source))
        elif source.suffix.lower() == ".json":
            paths = list(_in_datalist(source))
        elif format_of(source):
            paths = [source]
        else:
            raise BoxNetError(f"{source}: not an image format that BoxNet reads")
    except OSError as error:
        raise BoxNetError(f"{error.filename or source}: {error.strerror}") from None
    if not paths:
        raise BoxNetError(f"{source}: holds no images" + " (folders within it are not searched)" * source.is_dir())
    found: dict[str, Path] = {}
    for path in paths:
        if (other := found.setdefault(stem(path), path)) != path:
            raise BoxNetError(
                f"{path}: has the same stem as {other}, so their clicks and masks would clash; rename one"
            )
    return dict(sorted(found.items()))


def _in_folder(folder: Path) -> Iterator[Path]:
    dicom_files = []
    for path in visible(folder):
        if path.is_dir():
            if os.access(path, os.R_OK) and dicom_files_in(path):
                yield path
        elif (name := format_of(path)) == "dicom":
            dicom_files.append(path)
        elif name:
            yield path
    if dicom_files:
        from boxnet.imaging.dicom import dicom_images

        yield from dicom_images(folder, dicom_files)


def _in_datalist(path: Path) -> Iterator[Path]:
    """Every section's images. Names are relative to the datalist's own folder."""
    content = read_json(path)
    if isinstance(content, dict):
        sections = [content.get(key) for key in ("training", "train", "validation", "val", "test", "testing")]
    else:
        sections = [content]
    for entry in (entry for section in sections if isinstance(section, list) for entry in section):
        name = entry.get("image") if isinstance(entry, dict) else entry
        if isinstance(name, list) and len(name) > 1:
            raise BoxNetError(f"{path}: an entry lists {len(name)} files as one image; save its channels in one file")
        name = name[0] if isinstance(name, list) and name else name
        if not isinstance(name, str) or not name or "\0" in name:
            raise BoxNetError(f'{path}: not a datalist: each entry must be a file name or have an "image"')
        yield path.parent / name.replace("\\", "/")
