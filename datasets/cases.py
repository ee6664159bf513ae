"""Pairing images with their clicks or masks, and finding every problem in them before any training."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boxnet.annotations import Annotation, Shape, class_order, find_clicks
from boxnet.annotations.clicks import label_key
from boxnet.annotations.clicks_file import examine_clicks
from boxnet.annotations.raster import bounds
from boxnet.annotations.sections import with_sections
from boxnet.errors import BoxNetError
from boxnet.imaging import Channels, Image, MaskKind, MaskSet, axis_codes, find_images, find_masks, open_image, pair
from boxnet.imaging.geometry import Spacing
from boxnet.imaging.names import extension, visible
from boxnet.imaging.notices import some
from boxnet.imaging.pairing import images_among
from boxnet.parallel import in_threads
from boxnet.progress import say, track

MAX_CLASSES = 250
NO_BACKGROUND = "no image, slice or region is marked complete, so a model cannot learn what background is"
_HASHED_BYTES = 2**28  # of one file; a larger one is known by its size and its time of change


@dataclass(frozen=True, eq=False)
class Case:
    """An annotated image, and what planning needs to know of it. Its pixels are not kept.

    Attributes:
        annotation: with each solid as its cross-sections.
        digest: changes if the image or its annotation does.
        hounsfield: if this is CT, a sample of the values in and round its objects.
        chosen_channels: those that were asked for, by name or number; empty for all.
        channel_names: of the channels that are read, where the file states them.
        is_colour: whether they are the red, green and blue of a picture.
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
    chosen_channels: tuple[str | int, ...] = ()
    channel_names: tuple[str, ...] = ()
    is_colour: bool = False

    def open(self) -> Image:
        """The image."""
        return open_image(self.path, self.spacing, self.chosen_channels)


class _Layout(NamedTuple):
    channels: int
    is_colour: bool
    names: tuple[str, ...]


def file_digest(path: Path) -> str:
    """A digest of a file, or of the files of a DICOM series."""
    digest = hashlib.sha256()
    for part in filter(Path.is_file, visible(path)) if path.is_dir() else [path]:
        status = part.stat()
        stamp = f"{status.st_size, int(status.st_mtime)}".encode()
        digest.update(part.read_bytes() if status.st_size < _HASHED_BYTES else stamp)
    return digest.hexdigest()


def image_digest(image: Image) -> str:
    """Changes if an image, its spacing or the choice of its channels does."""
    digest = hashlib.sha256(f"{file_digest(image.path)}{image.spacing}{image.selection or ''}".encode())
    if image.other_files or extension(image.path) in (".mhd", ".nhdr"):  # pixels that lie in other files
        digest.update(image.read().data)
    return digest.hexdigest()


def load_cases(
    images: Path,
    clicks: Path | None = None,
    *,
    masks: Path | None = None,
    mask_kind: MaskKind | None = None,
    spacing: Sequence[float] | None = None,
    channels: Channels = (),
) -> list[Case]:
    """Every annotated image, by stem. Raises ``BoxNetError`` with a line for every problem.

    A mask becomes polygons, which every later stage uses exactly. ``channels`` chooses some of each image's.
    """
    if (clicks is None) == (masks is None):
        raise BoxNetError("give either a folder of clicks or a folder of masks")
    pictures = find_images(images)
    if masks:
        pictures = {stem: pictures[stem] for stem in images_among(pictures)}
    files = find_clicks(clicks) if clicks else find_masks(masks or Path())
    if not files:
        raise BoxNetError(f"{clicks}: holds no clicks files (<image stem>.json)")
    partners, reader = pair(files, pictures), MaskSet(files.values(), mask_kind) if masks else None
    kinds: set[str] = set()
    layouts: dict[Path, _Layout] = {}
    shapes: dict[Path, Mapping[int, Shape]] = {}

    def load(stem: str) -> Case | str:
        path, image, annotation, problems = files[stem], None, None, []
        try:
            if stem not in partners:
                raise BoxNetError(f"{path}: {_no_image(images, stem, pictures)}")
            image = open_image(pictures[partners[stem]], spacing, channels)
            layouts[image.path] = _Layout(image.channels, image.is_colour, image.channel_names)
            if not image.is_slide:
                image.read()  # finds a file that is cut short
            if reader:
                annotation, kind = _traced(reader, path, image)
                shapes[path] = dict(enumerate(annotation.objects, 1))
                kinds.add(kind)
        except BoxNetError as error:
            problems.append(str(error))
        if clicks:
            examined = examine_clicks(path, image.size, image.depth) if image else examine_clicks(path)
            annotation, shapes[path] = examined.annotation, examined.shapes
            problems += examined.problems
        return _case(image, annotation, channels) if image and annotation and not problems else "\n".join(problems)

    # One image, given with a whole folder of clicks, means that image.
    stems = [stem for stem in files if stem in partners or images.is_dir()]
    stems.sort(key=lambda stem: partners.get(stem, stem))
    loaded = list(track(in_threads(load, stems), "Checking", len(stems)))
    cases = [item for item in loaded if isinstance(item, Case)]
    problems = list(dict.fromkeys(item for item in loaded if isinstance(item, str)))
    problems += [*_label_conflicts(shapes, masks=bool(masks)), *_channel_conflicts(layouts)]
    if not problems and not any(case.annotation.objects for case in cases):
        problems.append(f"{clicks or masks}: marks no object in any image of {images}")
    if problems:
        raise BoxNetError("\n".join(problems))
    if kinds:
        say(f"Masks were read as {' and '.join(sorted(kinds))}.")
    if left_out := sorted(set(pictures) - set(partners.values())):
        say(f"{len(left_out)} of {len(pictures)} images are not annotated and are left out: {some(left_out)}.")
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


def _no_image(images: Path, stem: str, pictures: Mapping[str, Path]) -> str:
    if f"{stem}_0000" in pictures and f"{stem}_0001" in pictures:
        return f"{images} has its image in several files, {stem}_0000 and so on, but no dataset.json names its channels"
    return f"{images} has no image with the stem {stem!r}"


def _case(image: Image, annotation: Annotation, channels: Channels) -> Case:
    digest = hashlib.sha256(f"{image_digest(image)}{annotation.model_dump_json()}".encode())
    annotation = with_sections(annotation, image.depth)
    hounsfield = None if image.is_slide else _hounsfield(image, image.read(), annotation)
    geometry = image.channels, image.depth, image.spacing, axis_codes(image) if image.is_volume else None
    chosen = tuple(channels), image.channel_names, image.is_colour
    return Case(image.stem, image.path, annotation, digest.hexdigest(), *geometry, hounsfield, *chosen)


def _hounsfield(image: Image, pixels: np.ndarray, annotation: Annotation) -> np.ndarray | None:
    """Only DICOM says that it is CT. Elsewhere it shows in air, at about -1000."""
    airy = image.modality is None and pixels.dtype.kind != "u" and -4000 < pixels[:, ::4, ::4].min() <= -900
    if image.channels > 1 or not (image.modality == "CT" or (airy and pixels.max() < 32768)):
        return None
    values = [np.zeros(0)]
    for shape in annotation.objects[:: len(annotation.objects) // 50 + 1]:
        window = bounds(shape.points, pixels.shape[1:], 0.25 * shape.tilted_box.diameter)
        values.append(np.quantile(pixels[shape.index][window], np.linspace(0.0025, 0.9975, 200)))
    return np.concatenate(values)


def _traced(masks: MaskSet, path: Path, image: Image) -> tuple[Annotation, str]:
    from boxnet.annotations.simulation import annotate_mask

    mask = masks.read(path, on=image)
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


def _channel_conflicts(layouts: Mapping[Path, _Layout]) -> Iterator[str]:
    """The images whose channels are not those of most. Grey and colour may be mixed."""
    ordered = sorted(layouts.items())
    usual = Counter(layout.channels for _, layout in ordered).most_common(1)[0][0] if ordered else 0
    alike = [layout for _, layout in ordered if layout.channels == usual]
    colour = 2 * sum(layout.is_colour for layout in alike) > len(alike)
    names = next(iter(Counter(layout.names for layout in alike if layout.names).most_common(1)), [()])[0]
    for path, own in ordered:
        if own.channels != usual:
            if not ((own.channels == 1 and colour) or (usual == 1 and own.is_colour)):
                yield f"{path}: has {own.channels} channels, but most images have {usual}; choose with --channels"
        elif _swapped(own.names, names):
            yield (
                f"{path}: its channels are {', '.join(own.names)}, but those of most images are {', '.join(names)}; "
                "name them with --channels"
            )


def _swapped(names: Sequence[str], usual: Sequence[str]) -> bool:
    """Whether a channel is in another's place. Names that are merely spelt differently are no conflict."""
    places = [name.casefold() for name in usual]
    return any(name.casefold() in places and name.casefold() != places[n] for n, name in enumerate(names))
