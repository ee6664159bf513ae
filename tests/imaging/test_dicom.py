import gzip
import logging
from pathlib import Path

import numpy as np
import pydicom
import pytest

from boxnet.errors import BoxNetError
from boxnet.imaging import find_images, open_image, write_mask

SAMPLES = Path(pydicom.__file__).parent / "data" / "test_files"


def item(**fields):
    data = pydicom.Dataset()
    data.update(fields)
    return [data]


def sample(name):
    return open_image(SAMPLES / f"{name}.dcm").read().astype(float)


@pytest.mark.parametrize("variant", ["RLE", "bigendian", "implicit", "jp2klossless", "jpeg_ls_lossless", "padded"])
def test_every_encoding_of_a_sample_agrees(variant):
    assert np.array_equal(sample(f"MR_small_{variant}"), sample("MR_small"))


@pytest.mark.parametrize(
    "name", ["rgb_jpeg_gdcm", "rgb_jpeg_dcmtk", "rgb_dcmtk_+eb+cr", "rgb_gdcm_KY", "ybr_full_422_uncompressed"]
)
def test_every_colour_space_of_a_sample_agrees(name):
    assert np.abs(sample(f"SC_{name}") - sample("SC_rgb_rle")).mean() < 3


@pytest.mark.parametrize("name", ["SC_rgb_jpeg", "SC_jpeg_no_color_transform"])
def test_jpeg_of_bare_glass_stored_as_rgb_is_white(name):
    assert sample(name).mean(axis=(0, 1, 2)).min() > 235


def test_ct_is_in_hounsfield_units():
    image = open_image(SAMPLES / "CT_small.dcm")
    assert image.modality == "CT"
    assert np.array_equal(image.read()[0, ..., 0], pydicom.dcmread(image.path).pixel_array - 1024)


def test_a_series_is_in_order_of_position_without_its_scout(tmp_path, stack, oblique, save_series, save_dicom):
    folder = save_series(tmp_path / "a", stack, oblique)
    save_dicom(folder / "scout.dcm", stack[0], ImageOrientationPatient=[1, 0, 0, 0, 0, 1], ImagePositionPatient=[0] * 3)
    (folder / "report.dcm").write_bytes((SAMPLES / "reportsi.dcm").read_bytes())
    image = open_image(folder)
    assert np.array_equal(image.read()[..., 0], stack)
    assert [path.name for path in image.dicom_files] == ["IM0", "IM3", "IM6", "IM2", "IM5"]
    assert image.spacing == pytest.approx((0.5, 0.8, 3), abs=1e-4)


def test_a_missing_or_damaged_slice_is_refused(tmp_path, stack, oblique, save_series):
    folder = save_series(tmp_path / "a", stack, oblique)
    (folder / "IM3").unlink()
    with pytest.raises(BoxNetError, match="not evenly spaced"):
        open_image(folder)
    (folder / "IM5").write_bytes((folder / "IM5").read_bytes()[:400])
    assert find_images(folder) == {"a": folder}
    with pytest.raises(BoxNetError, match="IM5"):
        open_image(folder)


def test_folders_of_dicom(tmp_path, stack, oblique, save_series, save_dicom, monkeypatch):
    first, second = (save_series(tmp_path / "cases" / name, stack, oblique) for name in ("a.1", "b"))
    assert find_images(tmp_path / "cases") == {"a.1": first, "b": second}
    monkeypatch.chdir(first)
    assert list(find_images(Path())) == ["a.1"]
    stills = {name: save_dicom(tmp_path / "stills" / f"{name}.DCM", stack[0]) for name in "xy"}
    assert find_images(tmp_path / "stills") == stills
    for name in "123":
        save_series(tmp_path / "unrelated", stack[:1], oblique * int(name), SeriesInstanceUID=name)
    assert len(find_images(tmp_path / "unrelated")) == 3


def test_a_pacs_tree(tmp_path, stack, oblique, save_series, save_dicom):
    save_series(tmp_path / "p1/study", stack, oblique, SeriesNumber=2)
    save_series(tmp_path / "p1/study", stack + 1, oblique, SeriesNumber=13, SeriesInstanceUID="8")
    save_dicom(tmp_path / "p1/plan/1", stack[0], ImageType=["ORIGINAL", "PRIMARY", "LOCALIZER"])
    save_dicom(tmp_path / "p2/xray/1", stack[0], PatientID="2")
    for number in "34":
        save_series(tmp_path / "mixed", stack, oblique, SeriesNumber=2, SeriesInstanceUID=number, PatientID=number)
    images = {stem: open_image(path) for stem, path in find_images(tmp_path).items()}
    assert [stem.partition("-")[0] for stem in images] == [
        *["mixed_s02"] * 2,
        "p1/study_s02",
        "p1/study_s13",
        "p2/xray",
    ]
    assert np.array_equal(images["p1/study_s13"].read()[..., 0], stack + 1)
    assert len({image.origin for image in images.values()}) == 4
    assert images["p1/study_s02"].origin == images["p1/study_s13"].origin
    with pytest.raises(BoxNetError, match="not one series"):
        open_image(tmp_path / "p1/study")


@pytest.mark.parametrize("folders", ["aabbb", "edcba"])
def test_a_series_in_several_folders_is_one(folders, tmp_path, stack, save_dicom):
    for index, folder in enumerate(folders):
        save_dicom(tmp_path / f"p1/{folder}/{index}", stack[index], ImagePositionPatient=[0, 0, index], **AXIAL)
    ((stem, path),) = find_images(tmp_path).items()
    assert stem.startswith("p1_s00-")
    assert np.array_equal(open_image(path).read()[..., 0], stack)


@pytest.mark.parametrize("depth", [1, 3])
def test_a_cine_of_many_files_is_read_in_order_of_time(depth, tmp_path, stack, save_dicom):
    for index, frame in np.ndindex(depth, 4):
        fields = {"ImagePositionPatient": [0, 0, 8 * index], "TriggerTime": 40 * frame, "InstanceNumber": 9 - frame}
        save_dicom(tmp_path / "cine" / f"{frame * 3 % 4}{index}", stack[index] + frame, **fields, **AXIAL)
    found = find_images(tmp_path)
    assert list(found) == [f"cine_t00{frame}" for frame in range(4)]
    assert np.array_equal(open_image(found["cine_t002"]).read()[..., 0], stack[:depth] + 2)
    with pytest.raises(BoxNetError, match="time series of 4 frames"):
        open_image(tmp_path / "cine")


@pytest.mark.parametrize(("heights", "second"), [([0, 2, 0, 2], [2, 3]), ([0, 0, 2, 2], [1, 3]), ([0, 0, 0, 0], [1])])
def test_times_in_one_enhanced_file(heights, second, tmp_path, stack, save_dicom):
    path = save_dicom(tmp_path / "mr/a.dcm", stack[:4], **frames_at(heights))
    for found in find_images(path)["a_t001"], find_images(tmp_path)["mr_t001"]:
        assert np.array_equal(open_image(found).read()[..., 0], stack[second])


def test_ultrasound_cine_with_a_palette(tmp_path, stack, save_dicom):
    indices = stack.astype(np.uint8)
    table = np.stack([np.arange(256), 255 - np.arange(256), np.arange(256) // 2], axis=1)
    fields = {}
    for name, column in zip(("Red", "Green", "Blue"), table.T, strict=True):
        fields[f"{name}PaletteColorLookupTableDescriptor"] = [256, 0, 16]
        fields[f"{name}PaletteColorLookupTableData"] = (column * 257).astype("<u2").tobytes()
    region = item(PhysicalUnitsXDirection=3, PhysicalUnitsYDirection=3, PhysicalDeltaX=0.02, PhysicalDeltaY=0.03)
    fields |= {"PhotometricInterpretation": "PALETTE COLOR", "SequenceOfUltrasoundRegions": region}
    fields |= {"Modality": "US", "FrameTime": 33}
    image = open_image(save_dicom(tmp_path / "a.dcm", indices, frames=5, **fields), spacing=[1, 1, 7])
    assert np.array_equal(image.read(), table[indices])
    assert image.affine is None
    assert image.spacing == pytest.approx((0.2, 0.3, 7))


def test_enhanced_frames_have_their_own_position_and_scale(tmp_path, stack, save_dicom):
    shared = item(
        PlaneOrientationSequence=item(ImageOrientationPatient=[0, 1, 0, 0, 0, -1]),
        PixelMeasuresSequence=item(PixelSpacing=[0.8, 0.5]),
    )
    frames = [
        item(
            PlanePositionSequence=item(ImagePositionPatient=[2 * index, 5, 6]),
            PixelValueTransformationSequence=item(RescaleSlope=index + 1, RescaleIntercept=0),
        )[0]
        for index in range(5)
    ]
    groups = {"SharedFunctionalGroupsSequence": shared, "PerFrameFunctionalGroupsSequence": frames}
    image = open_image(save_dicom(tmp_path / "a.dcm", stack, frames=5, **groups))
    assert np.array_equal(image.read()[..., 0], stack * np.arange(1, 6)[:, None, None])
    assert np.allclose(image.affine[:3], [[0, 0, -2, 0], [-0.5, 0, 0, -5], [0, -0.8, 0, 6]])


def test_twelve_signed_bits_in_sixteen(tmp_path, save_dicom):
    path = save_dicom(tmp_path / "a.dcm", np.array([[0x0FFF, 0x1005]], np.int16), BitsStored=12, HighBit=11)
    assert open_image(path).read().ravel().tolist() == [-1, 5]


def test_no_patient_field_is_passed_on(tmp_path, grey, save_dicom, caplog, recwarn):
    """Each byte before the pixels is changed in turn, so that the patient's name lands in other fields."""
    caplog.set_level(logging.DEBUG, "pydicom")
    content = save_dicom(path := tmp_path / "a.dcm", grey).read_bytes()
    mask = write_mask(tmp_path / "masks", open_image(path), grey[None])
    said = [gzip.decompress(mask.read_bytes()).decode("latin-1")]
    for place in range(132, len(content) - grey.size):
        path.write_bytes(content[:place] + b"\xf0" + content[place + 1 :])
        try:
            image = open_image(path)
            image.read()
            said.append(str(vars(image)))
        except BoxNetError as error:
            said.append(str(error))
    assert sum("DICOM" in line for line in said) > 20
    assert "SECRET" not in " ".join([*said, caplog.text, *(str(warning.message) for warning in recwarn)])


AXIAL = {"ImageOrientationPatient": [1, 0, 0, 0, 1, 0], "PixelSpacing": [1, 1]}


def frames_at(heights):
    places = [item(PlanePositionSequence=item(ImagePositionPatient=[0, 0, height]))[0] for height in heights]
    return {"frames": len(heights), "PerFrameFunctionalGroupsSequence": places, **AXIAL}


def test_enhanced_frames_are_sorted_by_position(tmp_path, stack, save_dicom):
    order = [3, 0, 4, 1, 2]
    image = open_image(save_dicom(tmp_path / "a.dcm", stack[order], **frames_at([10 + 2 * n for n in order])))
    assert np.array_equal(image.read()[..., 0], stack)
    assert np.allclose(image.affine[2], [0, 0, 2, 10])
    assert np.array_equal(image.as_stored(stack), stack[order])


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        (frames_at([0, 2, 0, 2]), "time series of 2 frames"),
        (frames_at([0, 0, 0, 0]), "time series of 4 frames"),
        (frames_at([0, 2, 2, 4]), "repeated"),
        (frames_at([0, 2, 6, 8]), "missing after slice 1, where the step is 4 mm and not 2"),
        ({"frames": 4, "Modality": "NM", "ImageType": ["ORIGINAL", "PRIMARY", "TOMO"]}, "views or times"),
        ({"frames": 4, "ImageType": ["ORIGINAL", "PRIMARY", "M", "MOSAIC"]}, "mosaic"),
    ],
)
def test_frames_that_are_not_one_volume_are_refused(fields, cause, tmp_path, stack, save_dicom):
    with pytest.raises(BoxNetError, match=cause):
        open_image(save_dicom(tmp_path / "a.dcm", stack[:4], **fields))


def test_a_change_of_thickness_is_read_on_the_finest_step(tmp_path, stack, save_dicom):
    for pixels, height in zip(stack, [0, 2, 4, 10, 16], strict=True):
        save_dicom(tmp_path / f"a/{height}.dcm", pixels, ImagePositionPatient=[0, 0, height], **AXIAL)
    image = open_image(tmp_path / "a")
    assert image.spacing == (1, 1, 2)
    assert np.array_equal(image.read()[..., 0], stack[[0, 1, 2, 2, 3, 3, 3, 4, 4]])
    assert image.as_stored(np.arange(9)).tolist() == [0, 1, 3, 5, 8]


@pytest.mark.parametrize("between", [4, -4])
def test_spect_has_its_detectors_position(between, tmp_path, stack, save_dicom):
    detector = item(ImagePositionPatient=[-20, -16, 30], ImageOrientationPatient=[1, 0, 0, 0, 1, 0])
    fields = {"ImageType": ["ORIGINAL", "PRIMARY", "RECON TOMO"], "DetectorInformationSequence": detector}
    fields |= {"Modality": "NM", "PixelSpacing": [2, 2], "SpacingBetweenSlices": between}
    image = open_image(save_dicom(tmp_path / "a.dcm", stack, frames=5, **fields))
    assert np.array_equal(image.read()[..., 0], stack)
    assert np.allclose(image.affine[:3], [[-2, 0, 0, 20], [0, -2, 0, 16], [0, 0, between, 30]])


@pytest.mark.parametrize(
    ("fields", "length"),
    [
        ({}, 0.2),
        ({"EstimatedRadiographicMagnificationFactor": 2}, 0.1),
        ({"DistanceSourceToDetector": 600, "DistanceSourceToPatient": 300}, 0.1),
        ({"EstimatedRadiographicMagnificationFactor": 2, "PixelSpacing": [0.2, 0.2]}, 0.1),
        ({"EstimatedRadiographicMagnificationFactor": 2, "PixelSpacing": [0.15, 0.15]}, 0.15),
    ],
)
def test_a_radiograph_is_measured_at_the_patient(fields, length, tmp_path, grey, save_dicom):
    image = open_image(save_dicom(tmp_path / "a.dcm", grey, ImagerPixelSpacing=[0.2, 0.2], **fields))
    assert image.spacing[:2] == pytest.approx((length, length))


def test_itk_lays_a_tilted_gantrys_mask_on_its_series(tmp_path, stack, save_series):
    sitk = pytest.importorskip("SimpleITK")
    cos, sin = np.cos(np.radians(25)), np.sin(np.radians(25))
    affine = np.array([[-0.5, 0, 0, 9], [0, -0.5 * cos, 0, 8], [0, 0.5 * sin, 3, 7], [0, 0, 0, 1]])
    image = open_image(save_series(tmp_path / "a", stack, affine))
    path = write_mask(tmp_path / "masks", image, stack)
    assert np.allclose(open_image(path).affine, affine, atol=1e-4)
    series, mask = sitk.ReadImage([str(file) for file in image.dicom_files]), sitk.ReadImage(path)
    assert np.array_equal(sitk.GetArrayFromImage(mask), stack)
    for corner in (0, 0, 0), (39, 23, 4):
        places = [one.TransformIndexToPhysicalPoint(corner) for one in (mask, series)]
        assert np.allclose(*places, atol=1e-3)
