"""Choosing the format of a file. Each format's library is imported when its first file is met."""

from collections.abc import Sequence
from contextlib import suppress
from importlib import import_module
from math import inf, isnan, nan
from pathlib import Path

from boxnet.errors import BoxNetError
from boxnet.imaging.datalists import channel_files
from boxnet.imaging.derived import Channels, Combined, laid_flat, with_channels
from boxnet.imaging.geometry import Spacing
from boxnet.imaging.image import Image, check_file, reading
from boxnet.imaging.names import format_of
from boxnet.imaging.parts import WHOLE, ImagePath, Part, files_of, image_path
from boxnet.imaging.scenes import Loader, open_scene, scene_parts

_TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_SCENE_MODULES = {"czi": "czi", "nd2": "nd2_file", "lif": "lif", "zarr": "ome_zarr"}


def open_image(path: str | Path, spacing: Sequence[float] | None = None, channels: Channels = ()) -> Image:
    """Read the header of an image file, or of a folder that holds one DICOM series.

    Args:
        path: the file or folder; for a scene or a frame, its path as ``find_images`` gives it.
        spacing: used where the file lacks one: millimetres, as one number for square pixels, or x, y and slice.
        channels: the ones to keep, in this order: by name in any letter case, or by number from 1. By default, all.

    >>> open_image(Path("scans/liver.nii.gz")).read().shape  # doctest: +SKIP
    (75, 512, 512, 1)
    """
    image = open_header(path := image_path(path), spacing)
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
        files = channel_files(path) if "_0000." in path.name else []
        if isinstance(path, ImagePath):
            files = [(name, ImagePath(file, path.image_stem, path.part)) for name, file in files]
        image = Combined([(name, _open(file)) for name, file in files]) if files else _open(path)
    if image.spacing is None:
        image.spacing = given
    elif given and isnan(image.spacing[2]):
        image.spacing = (*image.spacing[:2], given[2])
    return image


def parts_of(path: Path, *, time_is_channels: bool = False) -> list[Part]:
    """The scenes and frames of a file. One that cannot be read counts as one image, which fails when it is opened.

    With ``time_is_channels``, a NIfTI or NRRD is one image whatever its header says of time.
    """
    with suppress(BoxNetError), reading(path):
        match name := _format(path):
            case "tiff":
                from boxnet.imaging.tiff_scenes import tiff_parts

                return tiff_parts(path)
            case "nifti" if not time_is_channels:
                from boxnet.imaging.nifti import nifti_parts

                return nifti_parts(path)
            case "nrrd" if not time_is_channels:
                from boxnet.imaging.nrrd_file import nrrd_parts

                return nrrd_parts(path)
            case "dicom" if path.is_file() or files_of(path):
                from boxnet.imaging.dicom import dicom_parts

                return dicom_parts(path)
            case "czi" | "nd2" | "lif" | "zarr":
                return scene_parts(path, _loader(name))
    return [WHOLE]


def given_spacing(lengths: Sequence[float]) -> Spacing:
    """One to three lengths that a user gave, as x, y and slice."""
    x, y, z = ([*lengths, *lengths, nan] if len(lengths) == 1 else [*lengths, nan, nan, nan])[:3]
    if len(lengths) > 3 or not (0 < x < inf and 0 < y < inf and (0 < z < inf or isnan(z))):
        raise BoxNetError(f"a spacing is one to three positive lengths in millimetres, not {list(lengths)}")
    return float(x), float(y), float(z)


def _format(path: Path) -> str | None:
    """The key in ``FORMATS``. Only its signature tells a TIFF from a picture, whose extensions are often wrong."""
    if not path.exists():
        cause = "is a link that is broken or forms a loop" if path.is_symlink() else "no such file or folder"
        raise BoxNetError(f"{path}: {cause}")
    name = format_of(path)
    if path.is_dir():
        return "zarr" if name == "zarr" else "dicom"
    if not path.is_file():
        raise BoxNetError(f"{path}: is not a file")
    if name in ("picture", "tiff"):
        with path.open("rb") as file:
            name = "tiff" if file.read(4) in _TIFF_SIGNATURES else "picture"
    if name in ("picture", "nifti", "nrrd", "metaimage"):
        check_file(path)
    return name


def _loader(name: str) -> Loader:
    return import_module(f"boxnet.imaging.{_SCENE_MODULES[name]}").load


def _open(path: Path) -> Image:
    match name := _format(path):
        case "tiff":
            return _open_tiff(path)
        case "czi" | "nd2" | "lif" | "zarr":
            return open_scene(path, _loader(name))
        case "picture":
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
            return _open_dicom(path)
        case "slide":
            return _open_scanner_slide(path)
    raise BoxNetError(f"{path}: not an image format that BoxNet reads")


def _open_tiff(path: Path) -> Image:
    from boxnet.imaging.slide_tiff import TiffSlide
    from boxnet.imaging.tiff import Tiff
    from boxnet.imaging.tiff_scenes import is_slide, opened

    with opened(path) as scenes:
        if scenes.is_scanned:
            return _open_scanner_slide(path)
        series = scenes.series[scenes.choose(path)[0]]
        return TiffSlide(path, scenes) if is_slide(path, series) else Tiff(path, scenes)


def _open_dicom(path: Path) -> Image:
    from boxnet.imaging.dicom import Dicom
    from boxnet.imaging.dicom_header import read_header
    from boxnet.imaging.dicom_masks import DicomMask

    if path.is_dir() or read_header(path):
        return Dicom(path)
    return DicomMask(path, open_header(path.on) if isinstance(path, ImagePath) and path.on else None)


def _open_scanner_slide(path: Path) -> Image:
    from boxnet.imaging.slide_scanner import ScannerSlide

    return ScannerSlide(path)
