"""DICOM through pydicom: one frame, many frames, or a folder that holds a series."""

from collections import defaultdict
from pathlib import Path

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.imaging.axes import LPS_TO_RAS
from boxnet.imaging.dicom_header import Header, read_header
from boxnet.imaging.dicom_pixels import decode
from boxnet.imaging.dicom_slices import even_slices
from boxnet.imaging.geometry import affine_of, as_spacing
from boxnet.imaging.image import Image
from boxnet.imaging.names import dicom_files_in
from boxnet.imaging.notices import say_once, some


class Dicom(Image):
    """Slices are in order of position along their normal. Frames that are stored in either order keep it.

    Attributes:
        dicom_files: the source files, in the order of the slices.
    """

    mask_suffix = ".nii.gz"

    def __init__(self, path: Path) -> None:
        self._headers = _series(path) if path.is_dir() else [_single(path)]
        self.dicom_files = [header.path for header in self._headers]
        first = self._headers[0]
        if first.refusal:
            raise BoxNetError(f"{path}: {first.refusal}")
        depth = sum(header.frames for header in self._headers)
        x, y, z = first.pixel_size
        affine = self._frames = None  # for each slice, the stored frame
        if first.directions is not None and first.positions is not None:
            positions = np.concatenate([h.positions for h in self._headers if h.positions is not None])
            normal = np.cross(*first.directions)
            origin, step = positions[0], normal * (z if z > 0 else 1)
            if len(positions) > 1:
                self._frames, step = even_slices(path, positions, normal)
                depth, origin, z = len(self._frames), positions[self._frames[0]], float(np.linalg.norm(step))
            affine = LPS_TO_RAS @ affine_of(np.vstack([first.directions * [[x], [y]], step]), origin)
        super().__init__(
            path,
            (depth, *first.layout),
            np.result_type(*{header.dtype for header in self._headers}),
            spacing=as_spacing([x, y, z]),
            affine=affine,
            modality=first.modality,
        )

    def as_stored(self, values: np.ndarray) -> np.ndarray:
        """A (slices, ...) array with one slice for each frame of ``dicom_files``, in their order."""
        if self._frames is None:
            return values
        _, first, counts = np.unique(self._frames, return_index=True, return_counts=True)
        return values[first + counts // 2]

    def _decode(self) -> np.ndarray:
        frames = sum(header.frames for header in self._headers)
        pixels = np.empty((frames, self.height, self.width, self.channels), self.dtype)
        for part, header in zip(np.split(pixels, len(self._headers)), self._headers, strict=True):
            part[:] = decode(header)
        return pixels if self._frames is None or np.array_equal(self._frames, range(frames)) else pixels[self._frames]

    def save_mask(self, path: Path, values: np.ndarray) -> None:
        from boxnet.imaging.nifti import save_nifti

        save_nifti(path, values, self)


def dicom_images(folder: Path, files: list[Path]) -> tuple[list[Path], list[Path]]:
    """The images that a folder's DICOM ``files`` make, and the files that hold no image.

    The images are the folder, if some files are a stack, and each other file.
    """
    headers: list[Header] = []
    damaged, without_pixels = [], []
    for file in files:
        try:
            if header := read_header(file):
                headers.append(header)
            else:
                without_pixels.append(file)
        except BoxNetError:
            damaged.append(file)
    if stack := set(_stack(folder, headers)):
        return [folder, *(header.path for header in headers if header not in stack)], without_pixels
    return [header.path for header in headers] + damaged, without_pixels


def _single(path: Path) -> Header:
    if header := read_header(path):
        return header
    raise BoxNetError(f"{path}: is DICOM, but holds no image")


def _series(folder: Path) -> list[Header]:
    """The slices in a folder, in order. A scout or a screen capture beside a stack is no part of it."""
    files = dicom_files_in(folder)
    headers = list(filter(None, map(read_header, files)))
    if stack := _stack(folder, headers):
        if others := sorted(path.name for path in set(files) - {header.path for header in stack}):
            say_once(folder, f"its volume leaves out {some(others)} (not slices of the series)")
        return stack
    if not headers:
        raise BoxNetError(f"{folder}: holds no DICOM images")
    kinds = {(header.series, header.layout, header.frames) for header in headers}
    if len(headers) > 1 and (len(kinds) > 1 or headers[0].frames > 1):
        raise BoxNetError(f"{folder}: its DICOM files are not one series; give this folder itself as the images")
    return sorted(headers, key=lambda header: header.number)


def _stack(folder: Path, headers: list[Header]) -> list[Header]:
    """The parallel slices of one series, in order along their normal; empty if the files hold no such stack."""
    planes: dict[object, list[np.ndarray]] = defaultdict(list)
    runs: dict[object, list[tuple[float, Header]]] = defaultdict(list)
    for header in headers:
        if header.frames == 1 and header.directions is not None and header.positions is not None:
            seen = planes[header.series, header.layout]
            seen.append(header.directions)
            plane = next((n for n, other in enumerate(seen) if np.allclose(other, seen[-1], atol=1e-2)), -1)
            height = float(header.positions[0] @ np.cross(*seen[plane]))
            runs[header.series, header.layout, plane].append((height, header))
    stacks = [run for run in runs.values() if np.ptp([height for height, _ in run]) > 1e-4]
    if len(stacks) > 1:
        raise BoxNetError(f"{folder}: holds {len(stacks)} DICOM series; put each in a folder of its own")
    return [header for run in stacks for _, header in sorted(run, key=lambda item: item[0])]
