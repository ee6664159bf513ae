"""Finding the masks in a folder or a datalist."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from boxnet.errors import BoxNetError
from boxnet.imaging.datalists import listed_files
from boxnet.imaging.folders import by_stem, find_files, images_of, look_in
from boxnet.imaging.mask_values import is_one_hot
from boxnet.imaging.names import dicom_files_of, format_of, stem
from boxnet.imaging.notices import say_once, some
from boxnet.imaging.pairing import masks_among, pair
from boxnet.imaging.parts import WHOLE, ImagePath, Part, frame_counts, parts
from boxnet.imaging.reader import open_header, parts_of
from boxnet.imaging.survey import NO_PIXELS, Survey


def find_masks(source: Path, images: Mapping[str, Path] | None = None) -> dict[str, Path]:
    """As ``find_images``, less images that lie beside their masks. A datalist gives its labels, by image stem.

    Where there are DICOM SEG or RTSTRUCT files, they are the masks, each under the stem of its image.

    Args:
        images: those that the masks are for, as ``find_images`` gives them.
    """
    source, images = Path(source), images or {}
    if source.is_file() and source.suffix.lower() == ".json":
        if not (masks := by_stem((stem(image), label) for image, label in listed_files(source, "label"))):
            raise BoxNetError(f'{source}: lists no masks: no entry has a "label"')
    else:
        found = look_in(source)
        if labels := _label_files(source, found):
            return _with_their_images(source, labels, images, found)
        files = by_stem((stem(path), path) for path in find_files(source, found))
        masks = {name: files[name] for name in masks_among(files)}
        if others := [name for name in files if name not in masks]:
            say_once(source, f"taken for images beside their masks: {some(others)}")
    counts = frame_counts(images)
    series = pair(masks.keys() - pair(masks, images).keys(), counts)
    return by_stem(
        mask
        for name, path in masks.items()
        for mask in images_of(path, _parts(path, counts[series.get(name, "")]), name)
    )


def _parts(path: Path, frames: int) -> list[Part]:
    """The scenes and frames of a mask whose image has this many ``frames``, or 0 if that is not known.

    A mask's header seldom says what its further axis is, and one-hot classes are often saved as if they were times.
    """
    found, name = parts_of(path), format_of(path)
    with suppress(BoxNetError):
        if found == [WHOLE] and frames > 1 and name in ("nifti", "tiff"):
            whole = open_header(path)
            return parts(path, [frames]) if frames in (whole.channels, whole.depth * (name == "tiff")) else found
        if len(found) > 1 and not frames and name in ("nifti", "nrrd"):
            whole = open_header(path)
            pixels = whole.read_labels()
            return [WHOLE] if (pixels > 0).sum(axis=3).max() == 1 and is_one_hot(whole, pixels) else found
    return found


def _label_files(source: Path, found: Survey) -> list[Path]:
    is_dicom = source.is_file() and format_of(source) == "dicom"
    if not (candidates := [source] if is_dicom else found.others.get(NO_PIXELS)):
        return []
    from boxnet.imaging.dicom_labels import read_labels

    return [file for file in candidates if read_labels(file)]


def _with_their_images(
    source: Path, files: Sequence[Path], images: Mapping[str, Path], found: Survey
) -> dict[str, Path]:
    """Each segmentation by the stem of its image: the one that it refers to, or else the one of its name."""
    from boxnet.imaging.dicom_labels import ImageIndex

    names = {
        file: (file.parent.relative_to(source) / stem(file)).as_posix() if source.is_dir() else stem(file)
        for file in files
    }
    beside = by_stem(image for path in found.images if path != source for image in images_of(path, parts_of(path)))
    given, own, namesakes = ImageIndex(images), ImageIndex(beside), pair(names.values(), images)
    if len(files) == len(images) == 1 and not given:
        namesakes = dict(zip(names.values(), images, strict=True))
    of_image: dict[tuple[str, Path | None], list[Path]] = defaultdict(list)
    for file, name in names.items():
        stems = given.partners(file) or ([namesakes[name]] if name in namesakes else [])
        partners = [(each, images[each]) for each in stems] or [(each, beside[each]) for each in own.partners(file)]
        for partner in partners:
            of_image[partner].append(file)
        if not partners:
            of_image[name, None].append(file)
    _refuse_damaged(beside)
    if images and not any(name in images or on for name, on in of_image):
        raise BoxNetError(
            f"{source}: its DICOM segmentations neither refer to any of the images nor share a name with one; "
            "give the series that they were drawn on as the images, or with --images"
        )
    return by_stem(
        (name, ImagePath(shared[0], names[shared[0]], files=shared, on=on)) for (name, on), shared in of_image.items()
    )


def _refuse_damaged(beside: Mapping[str, Path]) -> None:
    """A DICOM file whose header cannot be read may be a segmentation, which must not go missing in silence."""
    from boxnet.imaging.dicom_header import read_header

    for path in beside.values():
        for file in dicom_files_of(path):
            read_header(file)
