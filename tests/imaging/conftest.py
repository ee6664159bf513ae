import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation


@pytest.fixture
def grey():
    """An asymmetric picture, 40 wide and 24 high: an L, a dot and a ramp."""
    pixels = np.tile(np.arange(40, dtype=np.uint8), (24, 1))
    pixels[2:18, 4:10] = pixels[14:18, 4:22] = 200
    pixels[3:7, 30:35] = 255
    return pixels


@pytest.fixture
def colour(grey):
    return np.dstack([grey, grey // 2, 255 - grey])


@pytest.fixture
def stack(grey):
    """Five different slices of 16 bits."""
    return np.stack([np.roll(grey, 3 * index, axis=1).astype(np.uint16) + 300 * index for index in range(5)])


@pytest.fixture
def oblique():
    """From (x, y, slice, 1) to RAS: turned about every axis, anisotropic and off the origin."""
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("xyz", [12, -20, 25], degrees=True).as_matrix() * [0.5, 0.8, 3.0]
    affine[:3, 3] = [-31, 42, 7]
    return affine


@pytest.fixture
def save_dicom():
    """Write (rows, columns[, 3]) pixels, or frames of them, with a patient's name and any other fields."""
    import pydicom
    from pydicom import uid

    def save(path, pixels, *, frames=1, syntax=uid.ExplicitVRLittleEndian, encoded=None, **fields):
        data = pydicom.Dataset()
        data.file_meta = pydicom.dataset.FileMetaDataset()
        data.file_meta.TransferSyntaxUID = syntax
        data.SOPClassUID = data.file_meta.MediaStorageSOPClassUID = uid.CTImageStorage
        data.SOPInstanceUID = data.file_meta.MediaStorageSOPInstanceUID = uid.generate_uid()
        data.PatientName, data.PatientID, data.Modality, data.SeriesInstanceUID = "SECRET^NAME", "SECRET", "CT", "1.2.3"
        shape = pixels.shape[frames > 1 :]
        data.Rows, data.Columns, data.SamplesPerPixel = (*shape, 1)[:3]
        data.PhotometricInterpretation = "RGB" if len(shape) == 3 else "MONOCHROME2"
        if len(shape) == 3:
            data.PlanarConfiguration = 0
        if frames > 1:
            data.NumberOfFrames = frames
        data.BitsAllocated = data.BitsStored = 8 * pixels.itemsize
        data.HighBit, data.PixelRepresentation = data.BitsStored - 1, int(pixels.dtype.kind == "i")
        data.PixelData = pydicom.encaps.encapsulate(encoded) if encoded else pixels.tobytes()
        data["PixelData"].VR = "OB" if encoded else "OW"
        data["PixelData"].is_undefined_length = bool(encoded)
        for name, value in fields.items():
            setattr(data, name, value)
        data.preamble = bytes(128)
        path.parent.mkdir(parents=True, exist_ok=True)
        data.save_as(path)
        return path

    return save


@pytest.fixture
def save_series(save_dicom):
    """Write slices as files whose names and instance numbers are in no useful order."""

    def save(folder, slices, affine, **fields):
        lps = np.diag([-1, -1, 1, 1]) @ affine
        lengths = np.linalg.norm(lps[:3, :2], axis=0)
        for index, pixels in enumerate(slices):
            save_dicom(
                folder / f"{fields.get('SeriesInstanceUID', 'IM')}{index * 3 % 7}",
                pixels,
                InstanceNumber=index * 2 % 7,
                PixelSpacing=lengths[::-1].round(6).tolist(),
                ImageOrientationPatient=(lps[:3, :2] / lengths).T.ravel().round(6).tolist(),
                ImagePositionPatient=(lps @ [0, 0, index, 1])[:3].round(6).tolist(),
                **fields,
            )
        return folder

    return save


@pytest.fixture(scope="session")
def instruments():
    """The writers in instruments.py, which pytest's way of importing does not put on the path."""
    return SimpleNamespace(**runpy.run_path(str(Path(__file__).with_name("instruments.py"))))
