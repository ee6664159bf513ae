"""Pairing images with their clicks or masks, and finding every problem in them before any training."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from boxnet.annotations import Annotation, Shape, class_order, find_clicks
from boxnet.annotations.clicks import label_key
from boxnet.annotations.clicks_file import examine_clicks
from boxnet.annotations.raster import bounds
from boxnet.errors import BoxNetError
from boxnet.imaging import Image, MaskKind, axis_codes, check_grid, find_images, open_image, read_mask
from boxnet.imaging.geometry import Spacing
from boxnet.imaging.names import extension, visible
from boxnet.parallel import in_threads
from boxnet.progress import say, track

MAX_CLASSES = 250
NO_BACKGROUND = "no image, slice or region is marked complete, so a model cannot learn what background is"
_HASHED_BYTES = 2**28  # of one file; a larger one is known by its size and its time of change


@dataclass(frozen=True, eq=False)
class Case:
    """An annotated image, and what planning needs to know of it. Its pixels are not kept.

    Attributes:
        digest: changes if the image or its annotation does.
        hounsfield: if this is CT, a sample of the values in and round its objects.
    """

    stem: str
    path: Path
    annotation: Annotation
    digest: str
    channels: int
    depth: int
    spacing: Spacing | None
    orientation: str | None
    hounsfield: np.ndarray | None

    def open(self) -> Image:
        """The image."""
        return open_image(self.path, self.spacing)


def file_digest(path: Path) -> str:
    """A digest of a file, or of the files of a DICOM series."""
    digest = hashlib.sha256()
    for part in filter(Path.is_file, visible(path)) if path.is_dir() else [path]:
        status = part.stat()
        stamp = f"{status.st_size, int(status.st_mtime)}".encode()
        digest.update(part.read_bytes() if status.st_size < _HASHED_BYTES else stamp)
    return digest.hexdigest()


def image_digest(image: Image) -> str:
    """Changes if an image or its spacing does."""
    digest = hashlib.sha256(f"{file_digest(image.path)}{image.spacing}".encode())
    if extension(image.path) in (".mhd", ".nhdr"):  # headers, whose pixels lie in other files
        digest.update(image.read().data)
    return digest.hexdigest()


def load_cases(
    images: Path,
    clicks: Path | None = None,
    *,
    masks: Path | None = None,
    mask_kind: MaskKind | None = None,
    spacing: Sequence[float] | None = None,
) -> list[Case]:
    """Every annotated image, by stem. Raises ``BoxNetError`` with a line for every problem.

    A mask becomes polygons, which every later stage uses exactly.
    """
    if (clicks is None) == (masks is None):
        raise BoxNetError("give either a folder of clicks or a folder of masks")
    pictures = find_images(images)
    files = find_clicks(clicks) if clicks else find_images(masks or Path())
    if not files:
        raise BoxNetError(f"{clicks}: holds no clicks files (<image stem>.json)")
    kinds: set[str] = set()
    channels: dict[Path, int] = {}
    shapes: dict[Path, Mapping[int, Shape]] = {}

    def load(stem: str) -> Case | str:
        path, image, annotation, problems = files[stem], None, None, []
        try:
            if stem not in pictures:
                raise BoxNetError(f"{path}: {images} has no image with the stem {stem!r}")
            image = open_image(pictures[stem], spacing)
            channels[image.path] = image.channels
            if not image.is_slide:
                image.read()  # finds a file that is cut short
            if masks:
                annotation, kind = _traced(path, image, mask_kind)
                shapes[path] = dict(enumerate(annotation.objects, 1))
                kinds.add(kind)
        except BoxNetError as error:
            problems.append(str(error))
        if clicks:
            examined = examine_clicks(path, image.size, image.depth) if image else examine_clicks(path)
            annotation, shapes[path] = examined.annotation, examined.shapes
            problems += examined.problems
        return _case(stem, image, annotation) if image and annotation and not problems else "\n".join(problems)

    # One image, given with a whole folder of clicks, means that image.
    stems = [stem for stem in sorted(files) if stem in pictures or images.is_dir()]
    loaded = list(track(in_threads(load, stems), "Checking", len(stems)))
    cases = [item for item in loaded if isinstance(item, Case)]
    problems = [item for item in loaded if isinstance(item, str)]
    problems += [*_label_conflicts(shapes, masks=bool(masks)), *_channel_conflicts(channels)]
    if not problems and not any(case.annotation.objects for case in cases):
        problems.append(f"{clicks or masks}: marks no object in any image of {images}")
    if problems:
        raise BoxNetError("\n".join(problems))
    if kinds:
        say(f"Masks were read as {' and '.join(sorted(kinds))}.")
    if left_out := [stem for stem in pictures if stem not in files]:
        say(f"{len(left_out)} of {len(pictures)} images are not annotated and are left out, such as {left_out[0]}.")
    return cases


def class_names(cases: Sequence[Case]) -> list[str]:
    """The labels in alphabetical order: class 1 first."""
    return class_order(shape.label for case in cases for shape in case.annotation.objects)


def has_background(cases: Sequence[Case]) -> bool:
    """Whether any space is known to be empty. Without some, masks can be made, but no model."""

    def has(case: Case) -> bool:
        known, kind = case.annotation, {"volume": case.depth > 1, "slide": case.open().is_slide}
        return bool(known.regions) or any(known.is_complete(index, **kind) for index in range(case.depth))

    return any(map(has, cases))


def describe(cases: Sequence[Case]) -> str:
    """One line on what a set holds."""
    counts = sum((case.annotation.label_counts() for case in cases), Counter[str]())
    each = ", ".join(f"{counts[label]} {label}" for label in class_names(cases))
    return f"{len(cases)} images, {counts.total()} objects ({each})."


def _case(stem: str, image: Image, annotation: Annotation) -> Case:
    digest = hashlib.sha256(f"{image_digest(image)}{annotation.model_dump_json()}".encode())
    hounsfield = None if image.is_slide else _hounsfield(image, image.read(), annotation)
    geometry = image.channels, image.depth, image.spacing, axis_codes(image) if image.is_volume else None
    return Case(stem, image.path, annotation, digest.hexdigest(), *geometry, hounsfield)


def _hounsfield(image: Image, pixels: np.ndarray, annotation: Annotation) -> np.ndarray | None:
    """Only DICOM says that it is CT. Elsewhere it shows in air, at about -1000."""
    airy = image.modality is None and pixels.dtype.kind != "u" and -4000 < pixels[:, ::4, ::4].min() <= -900
    if image.channels > 1 or not (image.modality == "CT" or (airy and pixels.max() < 32768)):
        return None
    values = [np.zeros(0)]
    for shape in annotation.objects[:: len(annotation.objects) // 50 + 1]:
        window = bounds(shape.points, pixels.shape[1:], 0.25 * shape.tilted_box.diameter)
        values.append(np.quantile(pixels[shape.slice or 0][window], np.linspace(0.0025, 0.9975, 200)))
    return np.concatenate(values)


def _traced(path: Path, image: Image, kind: MaskKind | None) -> tuple[Annotation, str]:
    from boxnet.annotations.simulation import annotate_mask

    mask = read_mask(path, kind)
    check_grid(mask.image, image)
    return annotate_mask(mask, kind="polygon"), mask.kind


def _label_conflicts(shapes: Mapping[Path, Mapping[int, Shape]], *, masks: bool) -> Iterator[str]:
    """What is wrong with the labels of all files together. A rare spelling gets a line in each file that has it."""
    paths = sorted(shapes)
    counts = Counter(shape.label for path in paths for shape in shapes[path].values())
    usual = {label_key(label): label for label, _ in reversed(counts.most_common())}
    if len(usual) > MAX_CLASSES:
        advice = "; try --mask-kind ids" * masks
        yield f"{paths[0].parent}: {len(usual)} labels are over the limit of {MAX_CLASSES} classes{advice}"
    for path in paths:
        seen = set(usual.values())
        for n, shape in shapes[path].items():
            if shape.label not in seen:
                seen.add(shape.label)
                other = usual[label_key(shape.label)]
                yield f"{path}: object {n}: the label {shape.label!r} differs from {other!r} only in case"


def _channel_conflicts(channels: Mapping[Path, int]) -> Iterator[str]:
    """The images whose channels are not those of most. Grey and colour may be mixed."""
    for usual, _ in Counter(channels[path] for path in sorted(channels)).most_common(1):
        for path, count in sorted(channels.items()):
            if count != usual and {count, usual} != {1, 3}:
                yield f"{path}: has {count} channels, but most images have {usual}"
