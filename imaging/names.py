"""Which file names are images, and the stem that pairs an image with its clicks and masks."""

import os
import unicodedata
from pathlib import Path

from boxnet.imaging.parts import ImagePath, files_of

# Longer extensions come before those that they end with.
FORMATS = {
    "tiff": (".ome.tiff", ".ome.tif", ".ome.btf", ".tiff", ".tif", ".btf", ".qptiff"),
    "picture": (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".webp", ".pgm", ".ppm", ".pbm"),
    "nifti": (".nii.gz", ".nii"),
    "nrrd": (".seg.nrrd", ".nrrd", ".nhdr"),
    "metaimage": (".mha", ".mhd"),
    "dicom": (".dcm", ".dicom", ".ima"),
    "slide": (".svs", ".ndpi", ".scn", ".mrxs", ".vms", ".vmu", ".bif", ".svslide"),
    "czi": (".czi",),
    "nd2": (".nd2",),
    "lif": (".lif",),
    "zarr": (".ome.zarr", ".zarr"),
}
_FORMAT_OF = {suffix: name for name, suffixes in FORMATS.items() for suffix in suffixes}
# Images of microscopes, cameras and other tools, for which there is no reader.
UNREAD = (
    *(".lof", ".xlef", ".zvi", ".lsm", ".oib", ".oif", ".oir", ".vsi", ".ims", ".stk", ".dv", ".ics"),
    *(".n5", ".h5", ".hdf5", ".npy", ".npz", ".mat", ".mrc", ".dm3", ".dm4", ".isyntax", ".kfb"),
    *(".mgz", ".mgh", ".mnc", ".img", ".rec", ".vtk", ".vti", ".gipl", ".fits"),
    *(".jp2", ".jxl", ".heic", ".avif", ".tga", ".psd", ".exr", ".dng", ".avi", ".mp4", ".mov", ".mkv", ".wmv"),
)
_SYSTEM_FILES = (
    "__macosx",
    "thumbs.db",
    "desktop.ini",
    "$recycle.bin",
    "system volume information",
    "@eadir",
    "icon\r",
)


def extension(path: Path) -> str:
    """The image extension of ``path`` in lower case, or "" if it has none."""
    name = path.name.lower()
    return next((suffix for suffix in _FORMAT_OF if name.endswith(suffix)), "")


def stem(path: Path) -> str:
    """The name less its image extension. A folder, or a DICOM file named by its UID, keeps its whole name.

    A path from ``find_images`` knows its stem, which may have folders before it and a scene and a frame after it.

    >>> stem(Path("scans/Case 1.2.NII.GZ"))
    'Case 1.2'
    """
    if isinstance(path, ImagePath):
        return path.image_stem
    name = path.resolve().name if path.name in ("", "..") else path.name
    suffix = extension(Path(name))
    if suffix in FORMATS["zarr"] or not os.path.isdir(path):  # noqa: PTH112 (pathlib raises on too long a name)
        name = name[: len(name) - len(suffix)]
    return unicodedata.normalize("NFC", name)


def format_of(path: Path) -> str | None:
    """The key in ``FORMATS`` of a file. DICOM files, which often have no extension, are known by their signature."""
    if suffix := extension(path):
        return _FORMAT_OF[suffix]
    if not path.is_file():
        return "zarr" if is_zarr(path) else None
    if path.name.upper().startswith("DICOMDIR"):
        return None
    try:
        with path.open("rb") as file:
            return "dicom" if file.read(132)[128:] == b"DICM" else None
    except OSError:
        return None


def is_zarr(folder: Path) -> bool:
    """Whether a folder is a Zarr group or array."""
    return any((folder / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray"))


def is_companion(path: Path) -> bool:
    """Whether ``path`` is read along with images: the pixels of a header or a slide beside it, or their index."""
    if path.name.lower().startswith("dicomdir") or path.name.lower() == "labels.json":
        return True
    if path.is_dir():
        return path.with_name(f"{path.name}.mrxs").exists()
    name, raw, _ = path.name.replace(".zraw", ".raw").rpartition(".raw")
    return bool(raw) and any(path.with_name(name + header).exists() for header in (".mhd", ".nhdr"))


def dicom_files_in(folder: Path) -> list[Path]:
    """The DICOM files directly in ``folder``."""
    return [path for path in visible(folder) if not path.is_dir() and format_of(path) == "dicom"]


def dicom_files_of(path: Path) -> list[Path]:
    """The DICOM files of an image that ``find_images`` listed; none if it is of another format."""
    if files := files_of(path):
        return list(files)
    return dicom_files_in(path) if path.is_dir() else [path] * (format_of(path) == "dicom")


def visible(folder: Path) -> list[Path]:
    """What ``folder`` holds, less hidden and system files, in order of name."""
    return sorted(path for path in folder.iterdir() if path.name[0] != "." and path.name.lower() not in _SYSTEM_FILES)
