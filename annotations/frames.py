"""The clicks of a time series, frame by frame."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path

from boxnet.annotations.clicks import Annotation
from boxnet.errors import BoxNetError
from boxnet.files import read_json
from boxnet.imaging.pairing import in_folders_of, pair
from boxnet.imaging.parts import ImagePath, Part, frame_counts


def clicks_by_frame(files: Mapping[str, Path], stems: Collection[str]) -> dict[str, Path]:
    """Clicks ``files`` for the images with these ``stems``: that of a time series gives each frame that it marks.

    A frame's own file comes before its entries in the series'. Subfolders count only if the images have some.
    """
    found, series = in_folders_of(files, stems), frame_counts(stems)
    for stem in pair(found.keys() - pair(found, stems).keys(), series):
        path = found.pop(stem)
        for part in (Part(frame=frame) for frame in _marked_frames(path)):
            found.setdefault(stem + part.ending, ImagePath(path, stem + part.ending, part))
    return dict(sorted(found.items()))


def on_frame(annotation: Annotation, frame: int) -> Annotation:
    """What a series' annotation says of one frame, as that of an ordinary image."""
    objects, regions = (
        [entry.replace(frame=0) for entry in entries if entry.frame == frame]
        for entries in (annotation.objects, annotation.regions)
    )
    return annotation.replace(objects=objects, regions=regions)


def _marked_frames(path: Path) -> list[int]:
    """The frames that have an entry. A file with none, or a damaged one, stands for the first."""
    frames = set()
    with suppress(BoxNetError, AttributeError, TypeError):
        content = read_json(path)
        frames = {entry.get("frame", 0) for key in ("objects", "regions") for entry in content.get(key, ())}
    return sorted(frame for frame in frames if type(frame) is int and frame >= 0) or [0]
