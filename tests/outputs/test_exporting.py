import json
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import nibabel
import numpy as np
import PIL.Image
import pydicom
import pydicom.data
import pytest
import roifile
import shapely

from boxnet.annotations import fill, read_clicks
from boxnet.annotations.contours import trace
from boxnet.annotations.formats.outline import Outline
from boxnet.errors import BoxNetError
from boxnet.imaging import Instances, open_image
from boxnet.outputs.exporting import check_export, export_image, export_path, export_segmentation, finish_export
from boxnet.outputs.segmentation import Segmentation
from boxnet.scripts.importing import import_annotations

LABELS = ["duct", "épi/thélium"]


def objects(depth=1, rows=24, columns=37):
    """Speckle with holes, islands and touching corners; a plain rectangle; and a frame that spans the full height."""
    ids = np.random.default_rng(0).choice(3, (depth, rows, columns), p=[0.1, 0.6, 0.3])
    ids[:, 3:9, 4:15] = 4
    ids[:, :, -5:] = 5
    ids[:, 5:8, -3] = 0
    return Instances(ids, np.array([0, 1, 2, 1, 2, 1]), np.linspace(0, 1, 6))


def picture(folder, name="a.b"):
    PIL.Image.new("L", (37, 24)).save(folder / f"{name}.png")
    return open_image(folder / f"{name}.png")


def volume(folder):
    nibabel.save(nibabel.Nifti1Image(np.zeros((37, 24, 3), np.uint8), np.eye(4)), folder / "v.nii")
    return open_image(folder / "v.nii")


@pytest.mark.parametrize("make", [picture, volume])
def test_geojson_is_valid_and_covers_the_same_pixels(tmp_path, make):
    image = make(tmp_path)
    instances = objects(image.depth)
    export_image("geojson", tmp_path, image, instances, LABELS)
    ids, (y, x) = np.zeros_like(instances.ids), np.mgrid[:24, :37] + 0.5
    for feature in json.loads(export_path("geojson", tmp_path, image.stem).read_text())["features"]:
        shape, number = shapely.geometry.shape(feature["geometry"]), feature["properties"]["measurements"]["id"]
        assert shape.is_valid
        assert feature["properties"]["classification"]["name"] == LABELS[instances.classes[number] - 1]
        ids[feature["geometry"].get("plane", {"z": 0})["z"]] += number * shapely.contains_xy(shape, x, y)
    assert (ids == instances.ids).all()


@pytest.mark.parametrize("make", [picture, volume])
def test_imagej_rois_cover_the_same_pixels(tmp_path, make):
    image = make(tmp_path)
    instances = objects(image.depth)
    export_image("imagej", tmp_path, image, instances, LABELS)
    ids = np.zeros_like(instances.ids)
    for roi in roifile.roiread(export_path("imagej", tmp_path, image.stem)):
        ids[max(roi.position - 1, 0)] += int(roi.name.split("-")[1]) * fill(
            roi.coordinates(multi=True), (24, 37), (0.5, 0.5)
        )
    assert (ids == instances.ids).all()


@pytest.mark.parametrize("format", ["geojson", "coco"])
def test_an_export_imports_back_to_the_same_objects(tmp_path, format):
    image, instances = picture(tmp_path), objects()
    export_image(format, tmp_path, image, instances, LABELS)
    finish_export(format, tmp_path, [image.stem], LABELS)
    import_annotations([tmp_path / format], image.path, tmp_path / "clicks")
    annotation, ids = read_clicks(tmp_path / "clicks" / "a.b.json"), np.zeros((24, 37), int)
    for shape, order in zip(annotation.objects, annotation.instance_ids(), strict=True):
        number = [1, 2, 4, 5][order - 1]
        assert (shape.label, shape.source) == (LABELS[instances.classes[number] - 1], "model")
        ids += number * fill(shape.outline(), ids.shape)
    assert (ids == instances.ids[0]).all()


def test_coco_merges_images_from_threads_and_from_an_earlier_run(tmp_path):
    images, instances = [picture(tmp_path, name) for name in ("annotations", "b", "c")], objects()
    export_image("coco", tmp_path, images[0], instances, LABELS)
    finish_export("coco", tmp_path, ["annotations"], LABELS)
    with pytest.raises(BoxNetError, match="not exported yet"):
        finish_export("coco", tmp_path, ["annotations", "b"], LABELS)
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda image: export_image("coco", tmp_path, image, instances, LABELS), images[1:]))
    finish_export("coco", tmp_path, [image.stem for image in images], LABELS)
    content = json.loads((tmp_path / "coco" / "annotations.json").read_text())
    assert [image["file_name"] for image in content["images"]] == ["annotations.png", "b.png", "c.png"]
    assert [(each["id"], each["image_id"]) for each in content["annotations"]] == [
        (n + 1, n // 4 + 1) for n in range(12)
    ]
    assert all(each["area"] == (instances.ids == each["mask_id"]).sum() for each in content["annotations"])
    assert content["annotations"][2]["bbox"] == [4, 3, 11, 6]


@pytest.mark.parametrize("format", ["geojson", "coco", "imagej", "nnunet"])
def test_an_image_with_no_objects_is_exported_too(tmp_path, format):
    nothing = Instances(np.zeros((1, 24, 37), int), np.zeros(1, int), np.zeros(1))
    export_image(format, tmp_path, picture(tmp_path), nothing, LABELS)
    assert export_path(format, tmp_path, "a.b").stat().st_size > 0


def test_a_slide_is_exported_from_outlines_alone(tmp_path):
    size = {"width": 200_000, "height": 90_000, "size": (200_000, 90_000)}
    slide = SimpleNamespace(path=tmp_path / "s.svs", stem="s", is_volume=False, **size)
    ring = np.arange(9).reshape(3, 3) != 4
    outlines = [Outline(1, 1, 0, 0.5, trace(ring, (150_000, 80_000)))]
    export_segmentation("coco", tmp_path, Segmentation(slide, LABELS, np.arange(2), None, outlines.__iter__))
    finish_export("coco", tmp_path, ["s"], LABELS)
    (annotation,) = json.loads((tmp_path / "coco" / "annotations.json").read_text())["annotations"]
    assert annotation["segmentation"]["counts"][:-1] == [150_000 * 90_000 + 80_000, 3, 89_997, 1, 1, 1, 89_997, 3]
    with pytest.raises(BoxNetError, match="reach only 60,535"):
        check_export("imagej", slide)


@pytest.mark.parametrize(("format", "cause"), [("coco", "no slices"), ("dicom-seg", "not DICOM"), ("svg", "unknown")])
def test_a_format_that_cannot_serve_an_image_says_so(tmp_path, format, cause):
    with pytest.raises(BoxNetError, match=cause):
        check_export(format, volume(tmp_path))


def sample(name):
    return pydicom.dcmread(pydicom.data.get_testdata_file(name, download=False))


def test_dicom_seg_lies_on_its_series_and_keeps_the_patient_out_of_logs(tmp_path, caplog, recwarn):
    highdicom = pytest.importorskip("highdicom")
    (tmp_path / "series").mkdir()
    uids = [pydicom.uid.generate_uid() for _ in range(3)]
    for name, index in zip("abc", (2, 0, 1), strict=True):
        data = sample("CT_small.dcm")
        data.PixelData, data.Rows, data.Columns = data.pixel_array[:24, :37].tobytes(), 24, 37
        data.SOPInstanceUID, data.ImagePositionPatient = uids[index], [0, 0, 5 * index]
        data.PatientName, data.ReferringPhysicianName, data.PatientSex = "Prívate", "Prívate", "U"
        data[0x00100030] = pydicom.DataElement(0x00100030, "DA", "1950-01-02", validation_mode=pydicom.config.IGNORE)
        del data.AccessionNumber
        data.save_as(tmp_path / "series" / f"{name}.dcm")
    export_image("dicom-seg", tmp_path, open_image(tmp_path / "series"), objects(3), LABELS)
    logged = caplog.text + "".join(str(warning.message) for warning in recwarn)
    assert "vate" not in logged
    assert "1950" not in logged
    result = highdicom.seg.segread(tmp_path / "dicom-seg" / "series.dcm")
    assert (result.get_pixels_by_source_instance(uids, combine_segments=True) == objects(3).class_map()).all()
    assert [segment.SegmentLabel for segment in result.SegmentSequence] == LABELS
    assert (result.PatientName, result.StudyInstanceUID) == ("Prívate", data.StudyInstanceUID)


@pytest.mark.parametrize("name", ["MR_small.dcm", "examples_palette.dcm"])
@pytest.mark.parametrize("empty", [False, True])
def test_dicom_seg_of_a_single_frame(tmp_path, name, empty):
    highdicom = pytest.importorskip("highdicom")
    data = sample(name)
    data.save_as(tmp_path / "a.dcm")
    image = open_image(tmp_path / "a.dcm")
    ids = np.zeros((image.depth, image.height, image.width), int)
    ids[-1, 3:20, 30:40] = 0 if empty else 2
    export_image("dicom-seg", tmp_path, image, Instances(ids, np.arange(3), np.ones(3)), LABELS)
    result = highdicom.seg.segread(tmp_path / "dicom-seg" / "a.dcm")
    options = {"combine_segments": True, "assert_missing_frames_are_empty": True}
    assert (result.get_pixels_by_source_instance([data.SOPInstanceUID], **options) == ids).all()


def test_dicom_seg_refuses_frames_with_no_position_early(tmp_path):
    pytest.importorskip("highdicom")
    data = sample("MR_small.dcm")
    data.NumberOfFrames, data.PixelData = 2, data.PixelData * 2
    del data.FrameOfReferenceUID
    data.save_as(tmp_path / "a.dcm")
    with pytest.raises(BoxNetError, match="needs frames with a position in space"):
        check_export("dicom-seg", open_image(tmp_path / "a.dcm"))
