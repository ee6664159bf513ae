"""Processor time to list, open and read generated files of each format, at a usual size and at ten times that.

OMP_NUM_THREADS=1 python benchmarks/readers.py [FORMAT ...]

With no format named, it rewrites the table in docs/images.md. It needs the extras microscopy and dicom-seg.
"""

import runpy
import sys
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import cv2
import highdicom
import nibabel
import nrrd
import numpy as np
import pydicom
import tifffile
from tables import rewrite

from boxnet.imaging import MaskSet, find_images, find_masks, open_image

ROOT = Path(__file__).parents[1]
instruments = SimpleNamespace(**runpy.run_path(str(ROOT / "tests/imaging/instruments.py")))
SIDE, SLICES, ORGANS = 256, 60, 8


def pixels(*shape: int) -> np.ndarray:
    """Noise of six bits on a level, which compresses about as a scan does."""
    return np.random.default_rng(0).integers(1000, 1064, shape, np.uint16)


def picture(name: str):
    def write(folder: Path, times: float) -> None:
        side = round(1024 * times**0.5)
        cv2.imwrite(str(folder / name), pixels(side, side, 3).astype(np.uint8))

    return write


def microscope(name: str, writer):
    return lambda folder, times: writer(folder / name, pixels(round(10 * times), 2, 2, 512, 512, 2))


def volume(times: float) -> np.ndarray:
    return pixels(round(SLICES * times), SIDE, SIDE)


def metaimage(folder: Path, times: float) -> None:
    values = volume(times)
    header = f"NDims = 3\nDimSize = {SIDE} {SIDE} {len(values)}\nElementType = MET_USHORT\nElementDataFile = LOCAL\n"
    (folder / "a.mha").write_bytes(header.encode() + values.tobytes())


def cine(folder: Path, times: float) -> None:
    file = nibabel.Nifti1Image(pixels(round(30 * times), 10, 224, 224).T, np.eye(4))
    file.header.set_xyzt_units("mm", "sec")
    file.to_filename(folder / "a.nii.gz")


def time_lapse(folder: Path, times: float) -> None:
    frames = pixels(round(100 * times), SIDE, SIDE)
    tifffile.imwrite(folder / "a.tif", frames, imagej=True, metadata={"axes": "TYX"})


def series(folder: Path, times: float) -> None:
    """Copies of the header of a real CT slice."""
    data = pydicom.dcmread(pydicom.data.get_testdata_file("CT_small.dcm"))
    data.Rows, data.Columns, data.PixelSpacing, data.SeriesInstanceUID = SIDE, SIDE, [1, 1], "1.2.3"
    (folder / "ct").mkdir()
    for index, plane in enumerate(volume(times)):
        data.ImagePositionPatient, data.SOPInstanceUID, data.PixelData = (
            [0, 0, index],
            f"1.2.3.{index}",
            plane.tobytes(),
        )
        data.save_as(folder / "ct" / f"{index:04}.dcm")


def centres() -> list[tuple[int, int]]:
    return [(40 + 56 * (n % 4), 80 + 90 * (n // 4)) for n in range(ORGANS)]


def structure_set(folder: Path, times: float) -> None:
    series(folder, times)
    angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
    ring = np.stack([24 * np.cos(angles), 24 * np.sin(angles), 0 * angles], axis=1)
    heights = range(round(SLICES * times))
    structures = {f"organ {n}": [np.add(ring, (*centre, z)) for z in heights] for n, centre in enumerate(centres())}
    instruments.write_rtstruct(folder / "masks/a.dcm", structures)


def segmentation(folder: Path, times: float) -> None:
    series(folder, times)
    plane, tissue = np.zeros((SIDE, SIDE), np.uint8), pydicom.sr.codedict.codes.SCT.Tissue
    for number, centre in enumerate(centres(), 1):
        cv2.circle(plane, centre, 24, number, cv2.FILLED)
    segments = [
        highdicom.seg.SegmentDescription(n, f"organ {n}", tissue, tissue, "MANUAL") for n in range(1, ORGANS + 1)
    ]
    sources = [pydicom.dcmread(path, stop_before_pixels=True) for path in sorted((folder / "ct").iterdir())]
    values = np.repeat(plane[None], len(sources), axis=0)
    (folder / "masks").mkdir()
    made = highdicom.seg.Segmentation(sources, values, "BINARY", segments, "1.7", 9, "1.8", 1, "a", "b", "1", "0")
    made.save_as(folder / "masks/a.dcm")


WRITERS = {
    "PNG": picture("a.png"),
    "JPEG": picture("a.jpg"),
    "TIFF": picture("a.tif"),
    "TIFF time-lapse": time_lapse,
    "OME-TIFF": microscope("a.ome.tif", instruments.write_ome_tiff),
    "OME-Zarr": microscope("a.ome.zarr", instruments.write_zarr),
    "CZI": microscope("a.czi", instruments.write_czi),
    "ND2": microscope("a.nd2", instruments.write_nd2),
    "LIF": microscope("a.lif", instruments.write_lif),
    "NIfTI": lambda folder, times: nibabel.Nifti1Image(volume(times).T, np.eye(4)).to_filename(folder / "a.nii.gz"),
    "NIfTI cine": cine,
    "NRRD": lambda folder, times: nrrd.write(str(folder / "a.nrrd"), volume(times).T, compression_level=1),
    "MetaImage": metaimage,
    "DICOM series": series,
    "DICOM SEG": segmentation,
    "RTSTRUCT": structure_set,
}


def read(folder: Path) -> tuple[float, int, int]:
    """Seconds, images and pixels. Where there are masks, they alone count."""
    start, images = time.process_time(), find_images(folder)
    if not (folder / "masks").is_dir():
        count = sum(open_image(path).read().size for path in images.values())
        return time.process_time() - start, len(images), count
    start, masks = time.process_time(), find_masks(folder / "masks", images)
    count = sum(MaskSet(masks.values()).read(path).values.size for path in masks.values())
    return time.process_time() - start, len(masks), count


def measure(name: str, times: float) -> tuple[float, int, int]:
    with tempfile.TemporaryDirectory() as folder:
        WRITERS[name](Path(folder), times)
        return read(Path(folder))


def main() -> None:
    rows = []
    for name in sys.argv[1:] or WRITERS:
        measure(name, 0.1)  # loads the format's library
        (usual, *_), (large, images, count) = measure(name, 1), measure(name, 10)
        rows.append([name, f"{usual:.2f} s", f"{large:.2f} s", images, round(count / 1e6), round(count / 1e6 / large)])
        print(*rows[-1], sep="\t", flush=True)
    if not sys.argv[1:]:
        header = ["Format", "Usual size", "Ten times that", "Its images", "Its million values", "Million a second"]
        rewrite(ROOT / "docs/images.md", {"readers": (header, rows)})


if __name__ == "__main__":
    main()
