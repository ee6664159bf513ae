"""NIfTI, through nibabel."""

from contextlib import suppress
from math import prod
from pathlib import Path
from typing import Any

import nibabel
import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from boxnet.errors import BoxNetError
from boxnet.imaging.axes import arrange, as_voxels, extent
from boxnet.imaging.datalists import dataset_of
from boxnet.imaging.geometry import as_spacing, is_placement, unsheared, voxel_size
from boxnet.imaging.image import Image
from boxnet.imaging.names import extension
from boxnet.imaging.open_files import kept_open
from boxnet.imaging.parts import Part, part_of, parts

_MILLIMETRES = {1: 1e3, 3: 1e-3}  # by unit code: metres and microns. A file with no unit is in millimetres.
_TIME_UNITS = (8, 16, 24)  # seconds, milliseconds and microseconds
_UNPACKED_BYTES = 2**28  # a compressed series up to this size is unpacked once for all its frames
_GEOMETRY_FIELDS = (
    *("pixdim", "xyzt_units", "qform_code", "sform_code", "srow_x", "srow_y", "srow_z"),
    *("quatern_b", "quatern_c", "quatern_d", "qoffset_x", "qoffset_y", "qoffset_z"),
)


class Nifti(Image):
    """Axes past the third are channels, unless the header gives the fourth a unit of time or a step.

    It is then one frame, if its path says which.
    """

    def __init__(self, path: Path) -> None:
        self.mask_suffix = extension(path)
        file: Any = nibabel.load(path, mmap=False)
        self._file = file
        if not isinstance(self._file, nibabel.Nifti1Image):
            raise BoxNetError(f"{path}: holds a surface, not an image")
        header, shape, dtype = file.header, file.shape, file.get_data_dtype()
        if part_of(path).frame is not None:
            shape = shape[:3] + shape[4:]
        self._axes = "XYZCCCC"[: len(shape)]
        if dtype.names:
            self._axes, shape, dtype = self._axes + "C", (*shape, 3), np.dtype(np.uint8)
        elif dtype.kind != "c" and (file.dataobj.slope, file.dataobj.inter) != (1, 0):
            dtype = np.dtype(np.float32)

        unit_code = int(header["xyzt_units"]) & 7
        unit = _MILLIMETRES.get(unit_code, 1.0)
        affine = np.diag([unit, unit, unit, 1]) @ file.affine
        placed = bool(header["sform_code"] or header["qform_code"]) and is_placement(affine)
        lengths = (voxel_size(affine) if placed else header["pixdim"][1:4] * unit)[: len(file.shape)]
        stated = placed or unit_code or (lengths != 1).any()
        super().__init__(
            path,
            extent(shape, self._axes),
            dtype,
            spacing=as_spacing(lengths) if stated else None,
            affine=affine if placed else None,
        )
        is_vector = header.get_intent()[0] == "vector" and self.dtype == np.uint8  # how SimpleITK saves colour
        self.is_rgb = bool(file.get_data_dtype().names) or is_vector
        if placed and header["qform_code"] and header["sform_code"]:
            with suppress(ValueError):  # not a quaternion
                self.qform = np.diag([unit, unit, unit, 1]) @ header.get_qform()
        self.channel_names = _sequences(path, self.channels)
        if self.frame is None and _frames(path, file) > 1:
            self.time_doubt = f"its header says that it is a time series of {file.shape[3]} frames"

    def _decode(self) -> np.ndarray:
        if self.frame is None:
            voxels = np.asarray(self._file.dataobj)
        else:
            with kept_open(self.path, _series) as series:
                voxels = np.array(series[:, :, :, self.frame])
        return arrange(structured_to_unstructured(voxels)[..., :3] if voxels.dtype.names else voxels, self._axes)

    def save_mask(self, path: Path, values: np.ndarray) -> None:
        mask: Any = type(self._file)(as_voxels(values, len(self._file.shape)), None)
        for field in _GEOMETRY_FIELDS:  # and no others: descriptions and extensions may name the patient
            mask.header[field] = self._file.header[field]
        if self.affine is not None and not mask.header["qform_code"]:
            square = unsheared(self._file.affine)
            if not np.allclose(square, self._file.affine, atol=1e-4):
                mask.header.set_qform(square, "scanner")
        mask.to_filename(path)


def nifti_parts(path: Path) -> list[Part]:
    """The time frames of a file."""
    return parts(path, [_frames(path, nibabel.load(path))])


def _sequences(path: Path, count: int) -> tuple[str, ...]:
    """The names that the Decathlon's dataset.json gives the channels of a file that has several."""
    listed = dataset_of(path).get("modality") if count > 1 else None
    if isinstance(listed, dict) and len(listed) == count:
        return tuple(str(listed.get(str(index), "")) for index in range(count))
    return ()


def _frames(path: Path, file: Any) -> int:
    is_timed = int(file.header["xyzt_units"]) & 56 in _TIME_UNITS or file.header["pixdim"][4] not in (0, 1)
    return file.shape[3] if is_timed and len(file.shape) > 3 and not _sequences(path, file.shape[3]) else 1


def _series(path: Path) -> Any:
    """The voxels of all frames, to be sliced. gzip reaches a frame only by unpacking all before it."""
    file: Any = nibabel.load(path, mmap=False, keep_file_open=True)
    is_small = prod(file.shape) * file.get_data_dtype().itemsize <= _UNPACKED_BYTES
    return np.asarray(file.dataobj) if is_small and extension(path) == ".nii.gz" else file.dataobj


def save_nifti(path: Path, values: np.ndarray, image: Image) -> None:
    """Write a mask with the geometry of an image in another format."""
    mask = nibabel.Nifti1Image(as_voxels(values), None)
    if image.affine is not None:
        mask.set_sform(image.affine, "scanner")
        # ITK refuses a tilted gantry's shear, and falls back on this.
        mask.set_qform(unsheared(image.affine), "scanner")
        mask.header.set_zooms(voxel_size(image.affine))
    elif image.spacing:
        mask.header.set_zooms(np.nan_to_num(image.spacing, nan=1))
    if image.spacing:
        mask.header.set_xyzt_units("mm")
    mask.to_filename(path)
