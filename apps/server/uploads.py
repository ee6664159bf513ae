"""Files that clients send.

MONAI Label hands an app an upload and a path typed by the client in the same way. They are told apart by keeping
every upload in a folder of this process's own.
"""

import os
import tempfile
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from monailabel.utils.sessions import Sessions

from boxnet.apps.store import class_name
from boxnet.errors import BoxNetError
from boxnet.imaging import Image, open_image
from boxnet.imaging.image import reading
from boxnet.imaging.names import extension

MAX_BYTES = 4 * 2**30
_SUFFIXES = (".png", ".jpg", ".jpeg", ".nii", ".nii.gz", ".nrrd")  # what the clients send


@cache
def scratch() -> tempfile.TemporaryDirectory[str]:
    """The private folder, which from now on holds all temporary files of this process and its children."""
    folder = tempfile.TemporaryDirectory(prefix="boxnet-", ignore_cleanup_errors=True)
    tempfile.tempdir = os.environ["TMPDIR"] = folder.name
    return folder


def temporary(suffix: str) -> Path:
    """A new empty file in the private folder."""
    with tempfile.NamedTemporaryFile(suffix=suffix, dir=scratch().name, delete=False) as file:
        return Path(file.name)


def is_upload(name: str) -> bool:
    return Path(os.path.normpath(name)).is_relative_to(scratch().name)


def open_upload(path: Path) -> Image:
    """Open an uploaded image, unless it could name another file as its pixels."""
    if extension(path) not in _SUFFIXES or not path.is_file():
        raise BoxNetError(f"{path.name}: an upload must be one of {', '.join(_SUFFIXES)}")
    with path.open("rb") as file:
        if file.read(2) in (b"II", b"MM"):  # a TIFF under another name, which may list companion files
            raise BoxNetError(f"{path.name}: a TIFF cannot be uploaded")
    if extension(path) == ".nrrd":
        import nrrd

        with reading(path):
            fields = {field.replace(" ", "").lower() for field in nrrd.read_header(str(path))}
        if "datafile" in fields:
            raise BoxNetError(f"{path.name}: an uploaded NRRD must hold its own pixels")
    return open_image(path)


def read_mask(path: Path, image: Image, request: Mapping[str, Any], labels: list[str]) -> tuple[np.ndarray, list[str]]:
    """A submitted mask, and the class of each of its values from 1: those that the request lists, or ``labels``."""
    pixels = open_upload(path).read_labels()
    if pixels.shape != (image.depth, image.height, image.width, 1):
        raise BoxNetError(f"{image.stem}: the mask is not on the image's grid")
    try:  # Slicer numbers the segments in the order of this list, whatever their "idx"
        labels = [class_name(str(entry["name"])) for entry in request.get("label_info") or ()] or labels
    except KeyError, TypeError:
        raise BoxNetError(f'{image.stem}: "label_info" must list each class with its "name"') from None
    if not np.isin(np.unique(pixels), [0, *(n for n, label in enumerate(labels, 1) if label)]).all():
        raise BoxNetError(f"{image.stem}: the mask holds values that belong to no named class")
    first = np.array([0, *(labels.index(label) + 1 for label in labels)], np.int32)  # two segments may share a name
    return first[pixels[..., 0].astype(np.int32)], labels


class PrivateSessions(Sessions):
    """Volumes that 3D Slicer lends the server: one image each, in the private folder, found by id and never by path."""

    def __init__(self) -> None:
        super().__init__(str(Path(scratch().name, "sessions")))

    def add_session(self, data_file: str, expiry: int = 0, uncompress: bool = False, session_id: Any = None) -> Any:
        open_upload(Path(data_file))
        return super().add_session(data_file, expiry)

    def get_session(self, session_id: str, update_ts: bool = True, fetch_cache: bool = True) -> Any:
        return super().get_session(session_id, update_ts) if session_id in self else None
