"""DICOM through pydicom: one frame, many frames, or a folder that holds a series."""

from pathlib import Path

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging.axes import LPS_TO_RAS
from boxnet.imaging.dicom_header import Header, read_header
from boxnet.imaging.dicom_pixels import decode
from boxnet.imaging.dicom_series import is_plain_series, stack_frames, stacks
from boxnet.imaging.dicom_slices import even_slices, time_frames
from boxnet.imaging.geometry import affine_of, as_spacing
from boxnet.imaging.image import Image
from boxnet.imaging.names import dicom_files_in
from boxnet.imaging.notices import say_once, some
from boxnet.imaging.open_files import kept_open
from boxnet.imaging.parts import Part, chosen, files_of, parts


class Dicom(Image):
    """Slices are in order of position along their normal. Frames that are stored in either order keep it.

    Attributes:
        dicom_files: the source files, in the order of the slices.
        stored_frames: for each slice, the stored frame that it shows; None if they are simply in order.
        shares_file: whether its one file holds other times too.
    """

    mask_suffix = ".nii.gz"

    def __init__(self, path: Path) -> None:
        self._headers = _series(path) if path.is_dir() else [_single(path)]
        self.dicom_files = [header.path for header in self._headers]
        first = self._headers[0]
        if first.refusal:
            raise BoxNetError(f"{path}: {first.refusal}")
        times = _times_in_file(first)
        self.shares_file = len(times) > 1
        depth = sum(header.frames for header in self._headers)
        x, y, z = first.pixel_size
        affine = self.stored_frames = None
        if first.directions is not None and first.positions is not None:
            positions = np.concatenate([h.positions for h in self._headers if h.positions is not None])
            own = np.array(times[chosen(path, [len(times)])[1]]) if self.shares_file else np.arange(len(positions))
            normal = np.cross(*first.directions)
            step = normal * (z if z > 0 else 1)
            if len(own) > 1:
                order, step = even_slices(path, positions[own], normal)
                own, z = own[order], float(np.linalg.norm(step))
            if len(positions) > 1:
                self.stored_frames, depth = own, len(own)
            affine = LPS_TO_RAS @ affine_of(np.vstack([first.directions * [[x], [y]], step]), positions[own[0]])
        super().__init__(
            path,
            (depth, *first.layout),
            np.result_type(*{header.dtype for header in self._headers}),
            spacing=as_spacing([x, y, z]),
            affine=affine,
            modality=first.modality,
        )
        self.origin = first.patient or self.origin

    def as_stored(self, values: np.ndarray) -> np.ndarray:
        """A (slices, ...) array with one slice for each frame of ``dicom_files``, in their order."""
        if self.stored_frames is None:
            return values
        _, first, counts = np.unique(self.stored_frames, return_index=True, return_counts=True)
        return values[first + counts // 2]

    def _decode(self) -> np.ndarray:
        if self.shares_file:
            with kept_open(self.dicom_files[0], _decode_file) as every:
                return every[self.stored_frames]
        frames = sum(header.frames for header in self._headers)
        pixels = np.empty((frames, self.height, self.width, self.channels), self.dtype)
        for part, header in zip(np.split(pixels, len(self._headers)), self._headers, strict=True):
            part[:] = decode(header)
        in_order = self.stored_frames is None or np.array_equal(self.stored_frames, range(frames))
        return pixels if in_order else pixels[self.stored_frames]

    def save_mask(self, path: Path, values: np.ndarray) -> None:
        from boxnet.imaging.nifti import save_nifti

        save_nifti(path, values, self)


def dicom_parts(path: Path) -> list[Part]:
    """The time frames within one file."""
    files = files_of(path) or [path]
    return parts(path, [len(_times_in_file(_single(files[0]))) if len(files) == 1 else 1])


def _times_in_file(header: Header) -> list[list[int]]:
    """The stored frames of each time."""
    if header.frames == 1 or header.directions is None or header.positions is None:
        return [[0]]
    return time_frames(header.positions @ np.cross(*header.directions), header.times)


def _decode_file(path: Path) -> np.ndarray:
    return decode(_single(path))


def _single(path: Path) -> Header:
    if header := read_header(path):
        return header
    raise BoxNetError(f"{path}: is DICOM, but holds no image")


def _series(folder: Path) -> list[Header]:
    """The slices that a folder stands for, in order. A scout or a screen capture beside a stack is no part of it."""
    files = files_of(folder) or dicom_files_in(folder)
    headers = list(filter(None, map(read_header, files)))
    if not headers:
        raise BoxNetError(f"{folder}: holds no DICOM images")
    if len(found := stacks(headers)) == 1:
        if others := sorted(path.name for path in set(files) - {header.path for header in found[0]}):
            say_once(folder, f"its volume leaves out {some(others)} (not slices of the series)")
        if not files_of(folder):
            chosen(folder, [len(stack_frames(found[0]))])
        return found[0]
    if len(headers) > 1 and not is_plain_series(headers):
        raise BoxNetError(f"{folder}: its DICOM files are not one series; `find_images` lists its images")
    return sorted(headers, key=lambda header: header.number)
