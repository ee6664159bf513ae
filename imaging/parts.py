"""The scenes and time frames of a file, each of which is an image with a stem of its own."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from boxnet.errors import BoxNetError

MAX_PARTS = 100_000  # in one file

if TYPE_CHECKING:
    _SystemPath = Path
else:
    _SystemPath = type(Path())  # Python then asks the subclass whether a plain path equals one


class Part(NamedTuple):
    """A scene and a frame, counted from 0. Either is None where there is only one."""

    scene: int | None = None
    frame: int | None = None

    @property
    def ending(self) -> str:
        """What it adds to the file's stem.

        >>> Part(1, 4).ending
        '_s01_t004'
        """
        scene = "" if self.scene is None else f"_s{self.scene:02}"
        return scene if self.frame is None else f"{scene}_t{self.frame:03}"


WHOLE = Part()


class ImagePath(_SystemPath):
    """The path of a file, that also says which of its images is meant. A path made from it is a plain one.

    Attributes:
        image_stem: the name of the image, with any folders and endings.
        part: the scene and frame.
        files: the DICOM files that make the image, where they are not simply all in the folder.
        on: for a DICOM SEG or RTSTRUCT, the image on whose voxels it is drawn.
    """

    def __init__(
        self, path: Path, image_stem: str, part: Part = WHOLE, files: Sequence[Path] = (), on: Path | None = None
    ) -> None:
        super().__init__(path)
        self.image_stem, self.part, self.files, self.on = image_stem, part, tuple(files), on

    def with_segments(self, *segments: Any) -> Any:
        return Path(*segments)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Path) and Path(self) == Path(other) and _which(self) == _which(other)

    def __hash__(self) -> int:
        return hash((Path(self), which) if (which := _which(self)) else Path(self))

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(ImagePath, Path(self)), (self.image_stem, self.part, self.files, self.on)

    def __repr__(self) -> str:
        return f"ImagePath({str(self)!r}, {self.image_stem!r})"


def _which(path: Path) -> str | None:
    """What tells the images at one path apart."""
    return path.image_stem if isinstance(path, ImagePath) and path.part != WHOLE else None


def image_path(path: str | Path) -> Path:
    """As ``Path(path)``, but an ``ImagePath`` stays one."""
    return path if isinstance(path, Path) else Path(path)


def part_of(path: Path) -> Part:
    """The scene and frame that a path stands for."""
    return path.part if isinstance(path, ImagePath) else WHOLE


def files_of(path: Path) -> tuple[Path, ...]:
    """The DICOM files that a path stands for, if it lists them."""
    return path.files if isinstance(path, ImagePath) else ()


def top_folder(path: Path) -> Path:
    """The folder in which a file was found, perhaps several folders down."""
    return (
        path.parents[: path.image_stem.count("/") + 1][-1]
        if isinstance(path, ImagePath) and path.parents
        else path.parent
    )


def without_ending(stem: str) -> tuple[str, str]:
    """The stem of an image's file, and the ending of its scene and frame.

    >>> without_ending("cine_t004")
    ('cine', '_t004')
    """
    found = re.fullmatch(r"(.+?)((?:_s\d{2,})?(?:_t\d{3,})?)", stem, re.DOTALL)
    return (found[1], found[2]) if found else (stem, "")


def frame_counts(stems: Iterable[str]) -> Counter[str]:
    """How many frames each time series has among ``stems``, by its stem without a frame."""
    return Counter(found[1] for stem in stems if (found := re.fullmatch(r"(.+)_t\d{3,}", stem, re.DOTALL)))


def parts(path: Path, frames: Sequence[int]) -> list[Part]:
    """The images of a file whose scenes have these numbers of ``frames``."""
    if sum(frames) > MAX_PARTS:
        raise BoxNetError(f"{path}: its {sum(frames):,} scenes and frames are over the limit of {MAX_PARTS:,}")
    if min(frames, default=0) < 1:
        raise BoxNetError(f"{path}: holds no pixels")
    return [
        Part(scene if len(frames) > 1 else None, frame if count > 1 else None)
        for scene, count in enumerate(frames)
        for frame in range(count)
    ]


def chosen(path: Path, frames: Sequence[int]) -> tuple[int, int]:
    """The scene and frame that ``path`` stands for. The bare path of a file of several images is refused."""
    scene, frame = part = part_of(path)
    if part == WHOLE and (count := len(parts(path, frames))) > 1:
        holds = f"is a time series of {count} frames" if len(frames) == 1 else f"holds {len(frames)} scenes"
        raise BoxNetError(f"{path}: {holds}, each an image of its own; `find_images` lists them")
    if (scene or 0) >= len(frames) or (frame or 0) >= frames[scene or 0]:
        raise BoxNetError(f"{path}: has changed since it was listed")
    return scene or 0, frame or 0
