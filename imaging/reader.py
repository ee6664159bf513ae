"""Choosing the format of a file. Each format's library is imported when its first file is met."""

from collections.abc import Sequence
from math import inf, isnan, nan
from pathlib import Path

from boxnet.errors import BoxNetError
from boxnet.imaging.datalists import channel_files
from boxnet.imaging.derived import Channels, Combined, laid_flat, with_channels
from boxnet.imaging.geometry import Spacing
from boxnet.imaging.image import Image, check_file, reading
from boxnet.imaging.names import format_of

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_image(path: Path, spacing: Sequence[float] | None = None, channels: Channels = ()) -> Image:
    """Read the header of an image file, or of a folder that holds one DICOM series.

    Args:
        path: the file or folder.
        spacing: used where the file lacks one: millimetres, as one number for square pixels, or x, y and slice.
        channels: the ones to keep, in this order: by name in any letter case, or by number from 1. By default, all.

    >>> open_image(Path("scans/liver.nii.gz")).read().shape  # doctest: +SKIP
    (75, 512, 512, 1)
    """
    image = open_header(path, spacing)
    if channels:
        return with_channels(image, [channels] if isinstance(channels, str | int) else channels)
    if image.time_doubt:
        raise BoxNetError(
            f"{path}: {image.time_doubt}; choose one frame with --channels NUMBER, "
            f"or list 1 to {image.channels} there if they are channels"
        )
    return image


def open_header(path: Path, spacing: Sequence[float] | None = None) -> Image:
    """As ``open_image``, but what may be time frames passes as channels. It serves masks, and an image's geometry."""
    given = None if spacing is None else given_spacing(spacing)
    with reading(path):
        files = channel_files(Path(path)) if "_0000." in Path(path).name else []
        image = Combined([(name, _open(file)) for name, file in files]) if files else _open(Path(path))
    if image.spacing is None:
        image.spacing = given
    elif given and isnan(image.spacing[2]):
        image.spacing = (*image.spacing[:2], given[2])
    return image


def given_spacing(lengths: Sequence[float]) -> Spacing:
    """One to three lengths that a user gave, as x, y and slice."""
    x, y, z = ([*lengths, *lengths, nan] if len(lengths) == 1 else [*lengths, nan, nan, nan])[:3]
    if len(lengths) > 3 or not (0 < x < inf and 0 < y < inf and (0 < z < inf or isnan(z))):
        raise BoxNetError(f"a spacing is one to three positive lengths in millimetres, not {list(lengths)}")
    return float(x), float(y), float(z)


def _open(path: Path) -> Image:
    if not path.exists():
        cause = "is a link that is broken or forms a loop" if path.is_symlink() else "no such file or folder"
        raise BoxNetError(f"{path}: {cause}")
    name = "dicom" if path.is_dir() else format_of(path)
    if name in ("picture", "tiff"):
        with path.open("rb") as file:
            if file.read(4) in _TIFF_SIGNATURES:
                return _open_tiff(path)
    if name not in (None, "dicom", "slide"):
        check_file(path)
    match name:
        case "picture" | "tiff":
            from boxnet.imaging.picture import Picture

            return Picture(path)
        case "nifti":
            from boxnet.imaging.nifti import Nifti

            return laid_flat(Nifti(path))
        case "nrrd":
            from boxnet.imaging.nrrd_file import Nrrd

            return laid_flat(Nrrd(path))
        case "metaimage":
            from boxnet.imaging.metaimage import MetaImage

            return laid_flat(MetaImage(path))
        case "dicom":
            from boxnet.imaging.dicom import Dicom

            return Dicom(path)
        case "slide":
            return _open_scanner_slide(path)
    raise BoxNetError(f"{path}: not an image format that BoxNet reads")


def _open_tiff(path: Path) -> Image:
    import tifffile

    from boxnet.imaging.slide_tiff import TiffSlide, is_slide
    from boxnet.imaging.tiff import Tiff
    from boxnet.imaging.tiff_header import check_one_scene, check_whole

    with tifffile.TiffFile(path) as file:
        check_whole(path, file)
        page = file.pages.first
        if page.is_tiled and (page.is_svs or page.is_philips or page.is_bif or page.is_scn):
            return _open_scanner_slide(path)
        slide = is_slide(path, file.series[0])
        if file.is_ome or not slide:  # scanners add labels and overviews that they do not mark as such
            check_one_scene(path, file)
        return TiffSlide(path, file) if slide else Tiff(path, file)


def _open_scanner_slide(path: Path) -> Image:
    from boxnet.imaging.slide_scanner import ScannerSlide

    return ScannerSlide(path)
