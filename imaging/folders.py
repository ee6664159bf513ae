"""Finding the images in a folder or a datalist, and naming whatever else is there."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

from boxnet.errors import BoxNetError
from boxnet.imaging.datalists import listed_files
from boxnet.imaging.names import format_of, stem, visible
from boxnet.imaging.notices import say_once, some
from boxnet.imaging.parts import WHOLE, ImagePath, Part, files_of, part_of
from boxnet.imaging.reader import parts_of
from boxnet.imaging.survey import HARMLESS, Survey, nested_files, survey


def find_images(source: Path, channels: Sequence[str | int] = ()) -> dict[str, Path]:
    """The images in a folder at any depth, in one file, or in a MONAI or Decathlon datalist, by stem and in its order.

    Each scene and time frame is an image. The user is told, once, of all else in a folder but hidden and system files.
    A damaged image is listed, and fails when it is opened.

    Args:
        channels: those that will be read. If any are, the time axis of a NIfTI or NRRD holds them.
    """
    files = find_files(Path(source))
    return by_stem(
        image for path in files for image in images_of(path, parts_of(path, time_is_channels=bool(channels)))
    )


def find_files(source: Path, found: Survey | None = None) -> list[Path]:
    """As ``find_images``, but a file stands for all its scenes and frames."""
    found = found or look_in(source)
    lines = [_line(source, cause, files) for cause, files in found.others.items()]
    if not found.images:
        raise BoxNetError("; ".join([f"{source}: holds no images", *lines]))
    for line in lines:
        say_once(source, line)
    return found.images


def images_of(path: Path, parts: Sequence[Part], name: str | None = None) -> Iterator[tuple[str, Path]]:
    """The stem and path of each of these ``parts`` of a file, which is known by ``name`` or else by its own stem."""
    name = name or stem(path)
    for part in parts:
        if part == WHOLE:
            yield name, path
        else:
            own = Part(part_of(path).scene, part.frame) if files_of(path) else part
            yield name + part.ending, ImagePath(path, stem(path) + part.ending, own, files_of(path))


def unread_images(source: Path, ignore: Collection[Path] = ()) -> list[str]:
    """Lines that name what ``find_images`` passes over though it may be images. ``ignore`` lists output folders."""
    source, ignored = Path(source), {parent for path in ignore for parent in (path.resolve(), *path.resolve().parents)}
    return [
        f"{source}: {_line(source, cause, kept)}"
        for cause, paths in look_in(source).others.items()
        if cause not in HARMLESS and (kept := [path for path in paths if path.resolve() not in ignored])
    ]


def holds_images(folder: Path) -> bool:
    """Whether a folder has a file of an image format, at any depth."""
    return any(map(format_of, [folder, *visible(folder)])) or any(format_of(path) for _, path in nested_files(folder))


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


def look_in(source: Path) -> Survey:
    """What a folder, a datalist or a file holds. Nothing is said of it."""
    try:
        source.stat()
        if source.is_dir():
            return survey(source)
        if source.suffix.lower() == ".json":
            return Survey([image for image, _ in listed_files(source)])
        if format_of(source):
            return Survey([source])
    except FileNotFoundError:
        raise BoxNetError(f"{source}: no such file or folder") from None
    except OSError as error:
        raise BoxNetError(f"{error.filename or source}: {error.strerror}") from None
    raise BoxNetError(f"{source}: not an image format that BoxNet reads")
