"""Choosing the format of a file. Each format's library is imported when its first file is met."""

from collections.abc import Sequence
from math import inf, isnan, nan
from pathlib import Path

from boxnet.errors import BoxNetError
from boxnet.imaging.geometry import Spacing
from boxnet.imaging.image import Image, check_file, reading
from boxnet.imaging.names import format_of

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")


def open_image(path: Path, spacing: Sequence[float] | None = None) -> Image:
    """Read the header of an image file, or of a folder that holds one DICOM series.

    ``spacing`` is used where the file lacks one: millimetres, as one number for square pixels, or x, y and slice.

    >>> open_image(Path("scans/liver.nii.gz")).read().shape
    (75, 512, 512, 1)
    """
    given = None if spacing is None else _given_spacing(spacing)
    with reading(path):
        image = _open(Path(path))
    if image.spacing is None:
        image.spacing = given
    elif given and isnan(image.spacing[2]):
        image.spacing = (*image.spacing[:2], given[2])
    return image


def _given_spacing(lengths: Sequence[float]) -> Spacing:
    x, y, z = ([*lengths, *lengths, nan] if len(lengths) == 1 else [*lengths, nan, nan, nan])[:3]
    if len(lengths) > 3 or not (0 < x < inf and 0 < y < inf and (0 < z < inf or isnan(z))):
        raise BoxNetError(f"a spacing is one to three positive lengths in millimetres, not {list(lengths)}")
    return float(x), float(y), float(z)


def _open(path: Path) -> Image:
    if not path.exists():
        raise BoxNetError(f"{path}: no such file or folder")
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

            return Nifti(path)
        case "nrrd":
            from boxnet.imaging.nrrd_file import Nrrd

            return Nrrd(path)
        case "metaimage":
            from boxnet.imaging.metaimage import MetaImage

            return MetaImage(path)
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
    from boxnet.imaging.tiff_header import check_whole

    with tifffile.TiffFile(path) as file:
        check_whole(path, file)
        page = file.pages.first
        if page.is_tiled and (page.is_svs or page.is_philips or page.is_bif or page.is_scn):
            return _open_scanner_slide(path)
        return TiffSlide(path, file) if is_slide(path, file.series[0]) else Tiff(path, file)


def _open_scanner_slide(path: Path) -> Image:
    from boxnet.imaging.slide_scanner import ScannerSlide

    return ScannerSlide(path)
