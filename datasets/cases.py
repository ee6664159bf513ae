"""Pairing images with their clicks or masks, and finding every problem in them before any training."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np

from boxnet.annotations import Annotation, Shape, class_order, find_clicks
from boxnet.annotations.clicks import label_key, numbered_label, tidy_label
from boxnet.annotations.clicks_file import examine_clicks
from boxnet.annotations.contradictions import warnings
from boxnet.annotations.frames import clicks_by_frame
from boxnet.annotations.raster import bounds
from boxnet.annotations.sections import with_sections
from boxnet.datasets.mask_labels import relabelled, shared_labels
from boxnet.errors import BoxNetError
from boxnet.imaging import Channels, Image, MaskKind, MaskSet, axis_codes, find_images, find_masks, open_image, pair
from boxnet.imaging.geometry import Spacing
from boxnet.imaging.names import extension, format_of, visible
from boxnet.imaging.notices import some
from boxnet.imaging.pairing import images_among, in_folders_of
from boxnet.imaging.parts import WHOLE, files_of, frame_counts, part_of, without_ending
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
        origin: as its image's: cases that share it are never split between training and holding out.
        selection: as its image's; and ``stored_channels``, how many the file has.
        class_numbers: the number and label of each class in its mask, if it has a mask of classes.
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
    origin: str = ""
    selection: tuple[int, ...] = ()
    stored_channels: int = 0
    class_numbers: tuple[tuple[int, str], ...] = ()

    def open(self) -> Image:
        """The image."""
        return open_image(self.path, self.spacing, self.chosen_channels)


class _Layout(NamedTuple):
    channels: int
    is_colour: bool
    names: tuple[str, ...]


@dataclass
class _Loaded:
    """What one image and its annotation came to. It has a ``case`` if it has no ``problems``."""

    path: Path
    clicks: Path | None
    mask: Path | None
    problems: list[str] = field(default_factory=list)
    layout: _Layout | None = None
    clicked: Annotation | None = None
    shapes: Mapping[int, Shape] = field(default_factory=dict)
    traced: Annotation | None = None
    kind: str = ""
    numbers: Mapping[str, int | None] = field(default_factory=dict)
    case: Case | None = None

    @property
    def has_objects(self) -> bool:
        return any(known and known.label_counts() for known in (self.clicked, self.traced))


def file_digest(path: Path) -> str:
    """A digest of a file, or of the files of a DICOM series. The chunks of a Zarr go by their sizes and times."""
    digest = hashlib.sha256()
    if format_of(path) == "zarr":
        stamps = ((file.relative_to(path).as_posix(), file.stat()) for file in sorted(path.rglob("*")))
        digest.update(repr([(name, status.st_size, int(status.st_mtime)) for name, status in stamps]).encode())
    for part in filter(Path.is_file, visible(path) if path.is_dir() else files_of(path) or [path]):
        status = part.stat()
        stamp = f"{status.st_size, int(status.st_mtime)}".encode()
        digest.update(part.read_bytes() if status.st_size < _HASHED_BYTES else stamp)
    return digest.hexdigest()


def image_digest(image: Image) -> str:
    """Changes if an image, its spacing or the choice of its channels does."""
    # One of a file's many images goes by its pixels, or the file would be read whole for each of them.
    is_part = not image.is_slide and (part_of(image.path) != WHOLE or format_of(image.path) == "zarr")
    source = f"{image.size, image.affine}" if is_part else file_digest(image.path)
    digest = hashlib.sha256(f"{source}{image.spacing}{image.selection or ''}".encode())
    if is_part or image.other_files or extension(image.path) in (".mhd", ".nhdr"):  # pixels that lie in other files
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
    """Every image that has clicks or a mask, by stem. Raises ``BoxNetError`` with a line for every problem.

    A mask becomes polygons, which every later stage uses exactly. Where an image has both, its clicks add only the
    classes that no mask holds. ``channels`` chooses some of each image's.
    """
    if clicks is None and masks is None:
        raise BoxNetError("give a folder of clicks, a folder of masks, or both")
    pictures = _pictures(images, masks, channels)
    clicks_files = clicks_by_frame(find_clicks(clicks), pictures) if clicks else {}
    mask_files = in_folders_of(find_masks(masks, pictures), pictures) if masks else {}
    if clicks and not clicks_files:
        raise BoxNetError(f"{clicks}: holds no clicks files (<image stem>.json)")
    if clicks and masks and not mask_kind and MaskSet(mask_files.values()).are_named_classes:
        mask_kind = "classes"
    reader = MaskSet(mask_files.values(), mask_kind)
    clicks_of, masks_of = (_by_image(files, pictures) for files in (clicks_files, mask_files))
    problems = []
    if images.is_dir():  # one image, given with a whole folder of clicks, means that image
        paired = {*clicks_of.values(), *masks_of.values()}
        strays = [(stem, path) for stem, path in (*clicks_files.items(), *mask_files.items()) if path not in paired]
        for stem, path in strays:
            problems.append(f"{path}: {_no_image(images, stem, pictures)}")
            problems += examine_clicks(path).problems if path in clicks_files.values() else []

    def load(stem: str) -> _Loaded:
        return _load(pictures[stem], clicks_of.get(stem), masks_of.get(stem), reader, spacing, channels)

    stems = sorted(clicks_of.keys() | masks_of.keys())
    loaded = list(track(in_threads(load, stems), "Checking", len(stems)))
    problems += [problem for each in loaded for problem in each.problems]
    problems += _label_conflicts({each.clicks: each.shapes for each in loaded if each.clicks}, masks=False)
    traced = {each.mask: dict(enumerate(each.traced.objects, 1)) for each in loaded if each.mask and each.traced}
    problems += _label_conflicts(traced, masks=True)
    problems += _channel_conflicts({each.path: each.layout for each in loaded if each.layout})
    if not problems and not any(each.has_objects for each in loaded):
        problems.append(f"{clicks or masks}: marks no object in any image of {images}")
    if problems:
        raise BoxNetError("\n".join(dict.fromkeys(problems)))
    if kinds := {each.kind for each in loaded if each.kind}:
        say(f"Masks were read as {' and '.join(sorted(kinds))}.")
    if left_out := sorted(pictures.keys() - set(stems)):
        say(f"{len(left_out)} of {len(pictures)} images are not annotated: {some(left_out)}.")
    for each in loaded:
        for line in warnings(each.case.annotation) if each.case and not each.mask else ():
            say(f"{each.clicks}: {line}")
    cases = [each.case for each in loaded if each.case]
    return _with_shared_labels(loaded, masks, reader) if clicks and masks else cases


def class_numbers(cases: Sequence[Case]) -> dict[int, str]:
    """The label of each class number that masks have fixed."""
    return {number: label for case in cases for number, label in case.class_numbers}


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
    if (name := without_ending(stem)[0]) != stem and (frames := frame_counts(pictures)[stem.rpartition("_t")[0]]):
        return f"marks frame {int(stem.rpartition('_t')[2])}, but the last of {name} is {frames - 1}"
    if parts := [other for other in pictures if without_ending(other)[0] == stem]:
        return f"{stem} in {images} is several images, each with a file of its own here: {some(parts, 3)}"
    return f"{images} has no image with the stem {stem!r}"


def _pictures(images: Path, masks: Path | None, channels: Channels) -> dict[str, Path]:
    """The images, less any masks that share their folder or lie in one within it."""
    pictures = find_images(images, channels)
    if not masks:
        return pictures
    is_within = masks.is_dir() and images.resolve() in masks.resolve().parents
    apart = [
        stem for stem, path in pictures.items() if not (is_within and path.resolve().is_relative_to(masks.resolve()))
    ]
    return {stem: pictures[stem] for stem in images_among(apart)}


def _by_image(files: Mapping[str, Path], pictures: Mapping[str, Path]) -> dict[str, Path]:
    return {partner: files[stem] for stem, partner in pair(files, pictures).items()}


def _load(
    path: Path,
    clicks: Path | None,
    mask: Path | None,
    masks: MaskSet,
    spacing: Sequence[float] | None,
    channels: Channels,
) -> _Loaded:
    loaded, image = _Loaded(path, clicks, mask), None
    try:
        image = open_image(path, spacing, channels)
        loaded.layout = _Layout(image.channels, image.is_colour, image.channel_names)
        if not image.is_slide:
            image.read()  # finds a file that is cut short
        if mask:
            loaded.traced, loaded.kind, loaded.numbers = _traced(masks, mask, image)
    except BoxNetError as error:
        loaded.problems.append(str(error))
    if clicks:
        examined = examine_clicks(clicks, image.size, image.depth) if image else examine_clicks(clicks)
        loaded.clicked, loaded.shapes = examined.annotation, examined.shapes
        loaded.problems += examined.problems
    if image and not loaded.problems and (annotation := loaded.traced or loaded.clicked):
        loaded.case = _case(image, annotation, channels, loaded.numbers)
    return loaded


def _with_shared_labels(loaded: Sequence[_Loaded], folder: Path, masks: MaskSet) -> list[Case]:
    """The cases, with the masks' classes under the labels that the clicks give them."""
    numbers = {label: number for each in loaded for label, number in each.numbers.items()}
    clicked = {shape.label for each in loaded for shape in each.shapes.values() if not shape.rejected}
    labels = shared_labels(folder, numbers, masks.class_names, clicked) if clicked else {own: own for own in numbers}
    if listed := sorted((numbers[own] or 0, label) for own, label in labels.items() if label != own):
        say(f"In the masks, {some([f'{number or "every object"} is {label}' for number, label in listed])}.")
    if labels and (missing := class_order(clicked - set(labels.values()))):
        say(f"No mask holds {some(missing)}. In an image with a mask, that is background unless it is clicked.")
    if both := [each.case.stem for each in loaded if each.case and each.mask and each.clicks]:
        say(f"{len(both)} images have a mask and clicks; the mask is used for the classes of masks: {some(both)}.")

    def shared(each: _Loaded) -> Case | None:
        if not (each.case and each.traced):
            return each.case
        annotation = relabelled(each.traced, labels, each.clicked)
        own = {labels[label]: number for label, number in each.numbers.items()}
        return _case(each.case.open(), annotation, each.case.chosen_channels, own)

    return [case for case in in_threads(shared, loaded) if case]


def _case(image: Image, annotation: Annotation, channels: Channels, numbers: Mapping[str, int | None]) -> Case:
    digest = hashlib.sha256(f"{image_digest(image)}{annotation.model_dump_json()}".encode())
    annotation = with_sections(annotation, image.depth, image.spacing)
    hounsfield = None if image.is_slide else _hounsfield(image, image.read(), annotation)
    geometry = image.channels, image.depth, image.spacing, axis_codes(image) if image.is_volume else None
    chosen = tuple(channels), image.channel_names, image.is_colour
    source = image.origin, image.selection, image.unselected.channels
    fixed = tuple((number, label) for label, number in numbers.items() if number)
    return Case(image.stem, image.path, annotation, digest.hexdigest(), *geometry, hounsfield, *chosen, *source, fixed)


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


def _traced(masks: MaskSet, path: Path, image: Image) -> tuple[Annotation, str, dict[str, int | None]]:
    """A mask as polygons, what kind it is, and the class number of each label in it. Ids have no number."""
    from boxnet.annotations.simulation import annotate_mask

    mask = masks.read(path, on=image)
    annotation = annotate_mask(mask, kind="polygon")
    names = mask.labels or [numbered_label(number + 1) for number in range(mask.values.max() * (mask.kind != "ids"))]
    numbers = {tidy_label(name): number for number, name in enumerate(names, 1)}
    return annotation, mask.kind, {shape.label: numbers.get(shape.label) for shape in annotation.objects}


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
