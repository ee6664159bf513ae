"""Finding the images in a folder or a datalist, and naming whatever else is there."""

import os
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import islice
from pathlib import Path

from boxnet.errors import BoxNetError
from boxnet.imaging.datalists import channel_files, listed_files
from boxnet.imaging.names import UNREAD, dicom_files_in, extension, format_of, is_companion, stem, visible
from boxnet.imaging.notices import say_once, some

_NOT_IMAGES = "not images"
_NO_IMAGES = "folders with no images"
_NO_PIXELS = "DICOM without pixels"
_HARMLESS = (_NOT_IMAGES, _NO_IMAGES, _NO_PIXELS)


def find_images(source: Path) -> dict[str, Path]:
    """The images in a folder, one file or a MONAI or Decathlon datalist, by stem and in order of stem.

    The user is told, once, of all else in a folder but hidden and system files. A damaged image is listed, and fails
    when it is opened.
    """
    source = Path(source)
    paths, others = _survey(source)
    lines = [_line(source, cause, files) for cause, files in others.items()]
    if not paths:
        raise BoxNetError("; ".join([f"{source}: holds no images", *lines]))
    for line in lines:
        say_once(source, line)
    return by_stem((stem(path), path) for path in paths)


def unread_images(source: Path, ignore: Collection[Path] = ()) -> list[str]:
    """Lines that name what ``find_images`` passes over though it may be images. ``ignore`` lists output folders."""
    source, ignored = Path(source), {parent for path in ignore for parent in (path.resolve(), *path.resolve().parents)}
    return [
        f"{source}: {_line(source, cause, kept)}"
        for cause, paths in _survey(source)[1].items()
        if cause not in _HARMLESS and (kept := [path for path in paths if path.resolve() not in ignored])
    ]


def by_stem(files: Iterable[tuple[str, Path]]) -> dict[str, Path]:
    """Files in order of stem. No two may have the same."""
    found: dict[str, Path] = {}
    for name, path in files:
        if (other := found.setdefault(name, path)) != path:
            raise BoxNetError(
                f"{path}: has the same stem as {other}, so their clicks and masks would clash; rename one"
            )
    return dict(sorted(found.items()))


def _line(folder: Path, cause: str, paths: list[Path]) -> str:
    names = [path.relative_to(folder).as_posix() + "/" * path.is_dir() for path in paths]
    return f"passed over {some(names)} ({cause})"


def _survey(source: Path) -> tuple[list[Path], dict[str, list[Path]]]:
    """The images, and all other files and folders by the cause for which they are not used."""
    try:
        source.stat()
        if source.is_dir():
            return _in_folder(source)
        if source.suffix.lower() == ".json":
            return [image for image, _ in listed_files(source)], {}
        if format_of(source):
            return [source], {}
    except FileNotFoundError:
        raise BoxNetError(f"{source}: no such file or folder") from None
    except OSError as error:
        raise BoxNetError(f"{error.filename or source}: {error.strerror}") from None
    raise BoxNetError(f"{source}: not an image format that BoxNet reads")


def _in_folder(folder: Path) -> tuple[list[Path], dict[str, list[Path]]]:
    images, dicom_files, unused = [], [], []
    for path in visible(folder):
        if path.is_dir():
            if os.access(path, os.R_OK) and (slices := set(dicom_files_in(path))):
                images.append(path)
                unused += [inner for inner in visible(path) if inner not in slices]
            else:
                unused.append(path)
        elif (name := format_of(path)) == "dicom":
            dicom_files.append(path)
        else:
            (images if name else unused).append(path)
    further_channels = {file for path in images for _, file in channel_files(path)[1:] if "_0000." in path.name}
    images = [path for path in images if path not in further_channels]
    others = defaultdict(list)
    for path in unused:
        if not is_companion(path):
            others[_cause(path)].append(path)
    if dicom_files:
        from boxnet.imaging.dicom import dicom_images

        found, without_pixels = dicom_images(folder, dicom_files)
        images += found
        if without_pixels:
            others[_NO_PIXELS] = without_pixels
    return images, others


def _cause(path: Path) -> str:
    if not path.exists():
        return "links that are broken or form a loop"
    if not os.access(path, os.R_OK):
        return "no permission to read"
    if path.name.lower().endswith(UNREAD):
        return "a format that BoxNet does not read; convert to OME-TIFF or NIfTI"
    if not path.is_dir():
        return "images among the files of a DICOM series" if extension(path) else _NOT_IMAGES
    if path.parent.resolve().is_relative_to(path.resolve()):
        return "links that are broken or form a loop"
    files = (top / name for top, _, names in path.walk() for name in names if not name.startswith("."))
    if any(format_of(file) or file.name.lower().endswith(UNREAD) for file in islice(files, 1000)):
        return "folders within a folder are not searched; give each on its own"
    return _NO_IMAGES
