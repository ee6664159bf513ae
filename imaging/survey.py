"""Walking a folder and those within it, and sorting all that they hold into images and the rest."""

import os
import unicodedata
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from boxnet.errors import BoxNetError
from boxnet.imaging.datalists import channel_files
from boxnet.imaging.names import UNREAD, format_of, is_companion, is_zarr, stem, visible
from boxnet.imaging.parts import ImagePath, files_of

if TYPE_CHECKING:
    from boxnet.imaging.dicom_series import Sorted

NO_PIXELS = "DICOM without an image"
_NOT_IMAGES = "not images"
_NO_IMAGES = "folders with no images"
_OUTPUTS = "BoxNet's own outputs"
_MASKS = "folders of masks"
_SCOUTS = "scouts"
_NOT_SLICES = "not slices of the series beside them"
HARMLESS = (_NOT_IMAGES, _NO_IMAGES, NO_PIXELS, _OUTPUTS, _MASKS, _SCOUTS, _NOT_SLICES)
_LOOP = "links that are broken or form a loop"
_MASK_FOLDERS = ("masks", "classes", "labels", "labelstr", "labelsts")
_DEEPEST = 32  # folders within each other


@dataclass
class Survey:
    """A folder's images, which may each hold scenes and frames; and all else, by the cause for which it is not used."""

    images: list[Path] = field(default_factory=list)
    others: dict[str, list[Path]] = field(default_factory=lambda: defaultdict(list))

    def add(self, other: Survey) -> None:
        self.images += other.images
        for cause, paths in other.others.items():
            self.others[cause] += paths


def survey(folder: Path) -> Survey:
    """All that lies in a folder, at any depth."""
    if format_of(folder) == "zarr":
        return Survey(list(_zarr_images(folder, stem(folder))))
    found = _survey(folder, "", (folder.resolve(),))
    if sum(bool(files_of(path)) for path in found.images) > 1:
        from boxnet.imaging.dicom_series import joined

        found.images = joined(found.images, folder)
    return found


def nested_files(folder: Path, prefix: str = "", above: tuple[Path, ...] = ()) -> Iterator[tuple[str, Path]]:
    """Each file in the folders that ``survey`` enters, after the prefix of its stem, such as "B02/"."""
    above = (*above, folder.resolve())
    for path in visible(folder):
        if not path.is_dir():
            yield prefix, path
        elif not _why_not_entered(path, above) and format_of(path) != "zarr":
            yield from nested_files(path, f"{prefix}{stem(path)}/", above)


def _survey(folder: Path, prefix: str, above: tuple[Path, ...]) -> Survey:
    found, files, dicom_files = Survey(), list[Path](), list[Path]()
    for path in visible(folder):
        if not path.is_dir() and (name := format_of(path)):
            (dicom_files if name == "dicom" else files).append(path)
        elif is_companion(path):
            continue
        elif not path.is_dir():
            found.others[_cause(path)].append(path)
        else:
            found.add(_subfolder(path, prefix, above))
    if dicom_files:
        from boxnet.imaging.dicom_series import sort_files

        dicom = sort_files(dicom_files)
        found.add(_dicom_images(folder, prefix, dicom))
        if prefix and dicom.stacks and files:
            found.others["images among the files of a DICOM series"] += files
            return found
    further_channels = {file for path in files if "_0000." in path.name for _, file in channel_files(path)[1:]}
    found.images += [_named(path, prefix + stem(path)) for path in files if path not in further_channels]
    return found


def _subfolder(path: Path, prefix: str, above: tuple[Path, ...]) -> Survey:
    found = Survey()
    if cause := _why_not_entered(path, above):
        found.others[cause].append(path)
    elif format_of(path) == "zarr":
        found.images += _zarr_images(path, prefix + stem(path))
    else:
        found = _survey(path, f"{prefix}{stem(path)}/", (*above, path.resolve()))
        if not found.images and found.others.keys() <= {_NOT_IMAGES, _NO_IMAGES}:
            found.others = {_NO_IMAGES: [path]}
    return found


def _why_not_entered(folder: Path, above: tuple[Path, ...]) -> str:
    if not os.access(folder, os.R_OK | os.X_OK):
        return "no permission to read"
    if any(outer.is_relative_to(folder.resolve()) for outer in above):
        return _LOOP
    if len(above) > _DEEPEST:
        return f"over {_DEEPEST} folders deep"
    if any(folder.glob(".boxnet-*")):
        return _OUTPUTS
    if folder.name.casefold() in _MASK_FOLDERS:
        return _MASKS
    return _cause(folder) if folder.name.lower().endswith(UNREAD) else ""


def _dicom_images(folder: Path, prefix: str, dicom: Sorted) -> Survey:
    """A stack is named by its folder. In a folder that was not itself asked for, so is a lone file."""
    from boxnet.imaging.dicom_series import is_plain_series, stack_paths

    found, name, singles = Survey(), prefix.removesuffix("/") or stem(folder), dicom.singles
    unused = {NO_PIXELS: dicom.others}
    if prefix:
        unused[_SCOUTS] = [header.path for header in singles if header.is_scout]
        singles = [header for header in singles if not header.is_scout]
        if dicom.stacks:
            unused[_NOT_SLICES] = [each.path for each in singles if each.frames == 1 or each.modality == "RTDOSE"]
            singles = [header for header in singles if header.path not in unused[_NOT_SLICES]]
    found.others |= {cause: paths for cause, paths in unused.items() if paths}
    for path in stack_paths(folder, name, dicom.stacks):
        # A damaged file may be a slice of any of them, and the first or the last would not be missed.
        found.images.append(ImagePath(folder, path.image_stem, path.part, [*path.files, *dicom.damaged]))
    files = [header.path for header in singles] + ([] if dicom.stacks else dicom.damaged)
    if prefix and not dicom.stacks and (len(files) == 1 or is_plain_series(singles)):
        found.images.append(ImagePath(folder, name, files=files))
    else:
        found.images += [_named(file, prefix + stem(file)) for file in files]
    return found


def _zarr_images(folder: Path, name: str, depth: int = 0) -> Iterator[Path]:
    """An image, or those of a plate or a collection. A store with none is listed, and fails when it is opened."""
    from boxnet.imaging.ome_zarr import attributes

    try:
        is_image = "multiscales" in attributes(folder)
    except BoxNetError:
        is_image = True
    groups = [] if is_image or depth == 3 else [path for path in visible(folder) if is_zarr(path)]
    inner = [
        image
        for group in groups
        for image in _zarr_images(group, f"{name}/{unicodedata.normalize('NFC', group.name)}", depth + 1)
    ]
    yield from [_named(folder, name)] if is_image or not (inner or depth) else inner


def _named(path: Path, name: str) -> Path:
    return path if name == stem(path) else ImagePath(path, name)


def _cause(path: Path) -> str:
    if not path.exists():
        return _LOOP
    if not os.access(path, os.R_OK):
        return "no permission to read"
    if path.name.lower().endswith(UNREAD):
        return "a format that BoxNet does not read; convert to OME-TIFF or NIfTI"
    return _NOT_IMAGES
