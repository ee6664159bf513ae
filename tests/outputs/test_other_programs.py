"""Exports for nnU-Net, planning systems and napari. Those programs' own checks run where they are installed."""

import json

import cv2
import nibabel
import numpy as np
import PIL.Image
import pydicom
import pydicom.data
import pytest
import tifffile
from hypothesis import given
from hypothesis import strategies as st
from skimage.draw import polygon2mask

from boxnet.annotations import Annotation
from boxnet.imaging import Instances, open_image
from boxnet.outputs import ome_zarr
from boxnet.outputs.results import Results
from boxnet.outputs.rtstruct import contours
from boxnet.outputs.slide import write_slide

LABELS = ["foie", "", "lésion"]


def objects(depth=1, rows=24, columns=37):
    """Speckle of classes 1 and 3, with holes, islands and touching corners."""
    ids = np.random.default_rng(0).choice(4, (depth, rows, columns), p=[0.15, 0.6, 0.2, 0.05])
    return Instances(ids, np.array([0, 1, 3, 1]), np.ones(4))


def export(out, format, images, **more):
    results = Results(out, LABELS, format)
    for image in images:
        results.write(image, objects(image.depth, image.height, image.width), {"model": "m"}, **more)
    results.finish()
    assert not results.failures(image.stem for image in images)
    return out / format


@given(st.integers(0, 10**6), st.floats(0.1, 0.95))
def test_contours_give_the_mask_whether_a_program_rounds_them_or_not(seed, share):
    mask = np.random.default_rng(seed).random((9, 12)) < share
    rings = list(contours(mask))
    assert (sum(polygon2mask(mask.shape, ring[:, ::-1]).astype(int) for ring in rings) == mask).all()
    rounded = [ring.round().astype(np.int32) for ring in rings]
    assert (cv2.fillPoly(np.zeros(mask.shape, np.uint8), rounded, 1) == mask).all()


@pytest.fixture
def series(tmp_path, request):
    """Three oblique slices with oblong pixels, whose names are out of order."""
    (tmp_path / "series").mkdir()
    columns, width = getattr(request, "param", (37, 0.75))
    across, down = np.array([0.8, 0.6, 0]), np.array([0, 0, -1.0])
    for name, index in zip("abc", (2, 0, 1), strict=True):
        data = pydicom.dcmread(pydicom.data.get_testdata_file("CT_small.dcm", download=False))
        data.PixelData, data.Rows, data.Columns = data.pixel_array[:24, :columns].tobytes(), 24, columns
        data.SOPInstanceUID, data.PatientName, data.PixelSpacing = pydicom.uid.generate_uid(), "Prívate", [0.5, width]
        data.ImageOrientationPatient = [*across, *down]
        data.ImagePositionPatient = (np.cross(across, down) * 5 * index + (-90, 7, 300)).round(4).tolist()
        data.save_as(tmp_path / "series" / f"{name}.dcm")
    return open_image(tmp_path / "series")


def test_rtstruct_lies_on_its_series(tmp_path, series):
    data = pydicom.dcmread(export(tmp_path / "out", "rtstruct", [series]) / "series.dcm")
    sources = [pydicom.dcmread(path) for path in series.dicom_files]
    assert [roi.ROIName for roi in data.StructureSetROISequence] == ["foie", "lésion"]
    for keyword in ("PatientName", "StudyInstanceUID", "FrameOfReferenceUID"):
        assert data.get(keyword) == sources[0].get(keyword)
    classes, to_voxels = np.zeros((3, 24, 37), int), np.linalg.inv(np.diag([-1, -1, 1, 1]) @ series.affine)
    for number, roi in zip((1, 3), data.ROIContourSequence, strict=True):
        for contour in roi.ContourSequence:
            x, y, z = nibabel.affines.apply_affine(to_voxels, np.reshape(contour.ContourData, (-1, 3)).astype(float)).T
            index = round(z[0])
            assert z == pytest.approx(index, abs=1e-3)
            assert contour.ContourImageSequence[0].ReferencedSOPInstanceUID == sources[index].SOPInstanceUID
            classes[index] += number * polygon2mask((24, 37), np.c_[y, x])
    assert (classes == objects(3).class_map()).all()


@pytest.mark.parametrize("series", [(24, 0.5)], indirect=True)  # it takes rows for columns
def test_rt_utils_reads_the_same_voxels(tmp_path, series):
    builder = pytest.importorskip("rt_utils").RTStructBuilder
    path = export(tmp_path / "out", "rtstruct", [series]) / "series.dcm"
    read = builder.create_from(str(series.path), str(path))
    for number in (1, 3):
        mask = read.get_roi_mask_by_name(LABELS[number - 1]).transpose(2, 0, 1)
        assert (mask == (objects(3, 24, 24).class_map() == number)).all()


@pytest.fixture
def pictures(tmp_path):
    PIL.Image.new("RGB", (37, 24), (1, 2, 3)).save(tmp_path / "a.b.png")
    PIL.Image.new("L", (37, 24), 9).save(tmp_path / "grey.png")
    return [open_image(tmp_path / name) for name in ("a.b.png", "grey.png")]


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj).T


def test_nnunet_gets_a_file_a_channel_and_classes_with_no_gaps(tmp_path, pictures):
    folder = export(tmp_path / "out", "nnunet", pictures)
    assert json.loads((folder / "dataset.json").read_bytes()) == {
        "channel_names": {"0": "red", "1": "green", "2": "blue"},
        "labels": {"background": 0, "foie": 1, "lésion": 2},
        "numTraining": 2,
        "file_ending": ".nii.gz",
    }
    assert [voxels(path).max() for path in sorted(folder.glob("imagesTr/*"))] == [1, 2, 3, 9, 9, 9]
    assert (voxels(folder / "labelsTr/a.b.nii.gz") == objects().class_map().clip(max=2)).all()


def test_nnunet_ignores_what_nobody_annotated(tmp_path, series):
    folder = export(tmp_path / "out", "nnunet", [series], annotation=Annotation(objects=[], slices=[1]))
    description, labels = json.loads((folder / "dataset.json").read_bytes()), voxels(folder / "labelsTr/series.nii.gz")
    assert (description["labels"]["ignore"], description["channel_names"]) == (3, {"0": "CT"})
    assert [np.unique(plane).tolist() for plane in labels] == [[1, 2, 3], [0, 1, 2], [1, 2, 3]]
    assert nibabel.load(folder / "imagesTr/series_0000.nii.gz").affine == pytest.approx(series.affine, abs=1e-4)


@pytest.mark.slow
def test_nnunets_own_integrity_check(tmp_path, pictures, series):
    check = pytest.importorskip("nnunetv2.experiment_planning.verify_dataset_integrity").verify_dataset_integrity
    check(str(export(tmp_path / "flat", "nnunet", pictures)), 1)
    check(str(export(tmp_path / "deep", "nnunet", [series], annotation=Annotation(objects=[], slices=[1]))), 1)


def test_ome_zarr_holds_the_image_and_its_labels_to_scale(tmp_path, series):
    zarr = pytest.importorskip("zarr")
    root = zarr.open_group(export(tmp_path / "out", "ome-zarr", [series]) / "series.ome.zarr", mode="r")
    assert (root["0"][0] == series.read()[..., 0]).all()
    assert (root["labels/objects/0"][:] == objects(3).ids).all()
    assert (root["labels/classes/0"][:] == objects(3).class_map()).all()
    (dataset,) = root["labels/objects"].attrs["ome"]["multiscales"][0]["datasets"]
    assert dataset["coordinateTransformations"][0]["scale"] == pytest.approx([5, 0.5, 0.75])


@pytest.fixture
def slide_labels(tmp_path, monkeypatch):
    pytest.importorskip("zarr")
    monkeypatch.setattr(ome_zarr, "SIDE", 64)
    with tifffile.TiffWriter(tmp_path / "slide.tif") as file:
        for step in (1, 2):
            file.write(
                np.zeros((100 // step, 150 // step), np.uint8), tile=(32, 32), subfiletype=step - 1, metadata=None
            )
    found, results = objects(1, 100, 150), Results(tmp_path / "out", LABELS, "ome-zarr")
    write_slide(
        results,
        open_image(tmp_path / "slide.tif"),
        lambda area: found.ids[0][np.ix_(*area)],
        found.classes,
        found.confidence,
        {},
    )
    return tmp_path / "out/ome-zarr/slide.ome.zarr"


def test_a_slides_labels_are_a_pyramid(slide_labels):
    import zarr

    levels = zarr.open_group(slide_labels, mode="r")
    for level, step in enumerate((1, 2, 4)):
        assert (levels[str(level)][:] == objects(1, 100, 150).ids[0, ::step, ::step]).all()


def test_napari_opens_ome_zarr(tmp_path, pictures, series, slide_labels):
    pytest.importorskip("napari_ome_zarr")
    from napari.components import ViewerModel
    from napari_ome_zarr._reader import napari_get_reader

    folder = export(tmp_path / "more", "ome-zarr", [*pictures, series])
    for path, channels, shape in [
        (folder / "a.b.ome.zarr", 3, (1, 24, 37)),
        (folder / "series.ome.zarr", 1, (3, 24, 37)),
        (slide_labels, 0, (1, 100, 150)),
    ]:
        viewer = ViewerModel()
        for data, settings, kind in napari_get_reader(str(path))(str(path)):
            getattr(viewer, f"add_{kind}")(data, **settings)
        assert [type(layer).__name__ for layer in viewer.layers][: channels + 1] == ["Image"] * channels + ["Labels"]
        labels = viewer.layers[channels]
        assert (np.asarray(labels.data[0] if labels.multiscale else labels.data) == objects(*shape).ids).all()
        assert labels.extent.world == pytest.approx(viewer.layers[0].extent.world)
