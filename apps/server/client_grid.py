"""An image as ITK, and so 3D Slicer, sees it."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from boxnet.apps.server.uploads import temporary
from boxnet.imaging import Image
from boxnet.imaging.axes import LPS_TO_RAS
from boxnet.imaging.geometry import voxel_size
from boxnet.imaging.names import extension

# One file each, whose pixels ITK numbers as BoxNet does.
_SHARED = (".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".nii", ".nii.gz", ".nrrd", ".mha")


class ClientGrid:
    """The grid on which a client clicks and wants its masks.

    Slicer 5.8 and later reverse the slices of a left-handed volume as they load it, and a request does not say which
    Slicer sent it. With ``right_handed`` such a volume is handed out already reversed, so all versions agree.

    Attributes:
        placement: from the client's (x, y, slice, 1) to LPS millimetres.
        is_reversed: whether the client counts slices from the other end.
        is_copy: whether the client must be given a converted file, not the user's own.
    """

    def __init__(self, image: Image, *, right_handed: bool = False) -> None:
        self.image = image
        own = None if image.is_turned else _itk_placement(image)  # clients ignore a rotation tag
        if own is not None:
            self.placement = own
        elif image.affine is not None:
            self.placement = LPS_TO_RAS @ image.affine
        else:
            self.placement = np.diag([*np.nan_to_num(image.spacing or (1, 1, 1), nan=1), 1.0])
        self.is_reversed = right_handed and image.is_volume and bool(np.linalg.det(self.placement) < 0)
        if self.is_reversed:
            self.placement[:, 3] += self.placement[:, 2] * (image.depth - 1)
            self.placement[:, 2] *= -1
        self.is_copy = not image.is_slide and (own is None or self.is_reversed)

    def slice_of(self, index: int) -> int:
        """The client's slice index as BoxNet's, or the other way."""
        return self.image.depth - 1 - index if self.is_reversed else index

    def slices(self, array: np.ndarray) -> np.ndarray:
        """The client's (slices, ...) array as BoxNet's, or the other way."""
        return array[::-1] if self.is_reversed else array

    def write(self, values: np.ndarray, suffix: str, *, compress: bool = True) -> Path:
        """Write BoxNet's (slices, rows, columns), with or without channels, to a temporary file on this grid."""
        volume = sitk.GetImageFromArray(self.slices(values), isVector=values.ndim == 4)
        spacing = voxel_size(self.placement)
        volume.SetSpacing(spacing.tolist())
        volume.SetDirection((self.placement[:3, :3] / spacing).ravel().tolist())
        volume.SetOrigin(self.placement[:3, 3].tolist())
        path = temporary(suffix)
        sitk.WriteImage(volume, str(path), compress, 1)
        return path

    def copy(self) -> Path:
        """The image itself as a temporary NRRD file."""
        pixels = self.image.read()
        pixels = pixels.astype(np.float32) if pixels.dtype == np.float16 else pixels
        return self.write(pixels[..., 0] if pixels.shape[3] == 1 else pixels, ".nrrd")


def _itk_placement(image: Image) -> np.ndarray | None:
    """Where ITK puts the file, which for a picture follows its print resolution. None if ITK sees another grid."""
    if extension(image.path) not in _SHARED or image.is_slide or (image.scene, image.frame) != (None, None):
        return None
    reader: Any = sitk.ImageFileReader()
    reader.SetFileName(str(image.path))
    with suppress(RuntimeError):
        reader.ReadImageInformation()
        n = reader.GetDimension()
        if (*reader.GetSize(), *[1] * (3 - n)) == (*image.size, image.depth):
            placement = np.eye(4)
            placement[:n, :n] = np.reshape(reader.GetDirection(), (n, n)) * reader.GetSpacing()
            placement[:n, 3] = reader.GetOrigin()
            return placement
    return None
