import numpy as np
import pydicom
import pydicom.data
import pytest

from boxnet.imaging import Instances, open_image
from boxnet.outputs.exporting import export_image

highdicom = pytest.importorskip("highdicom")
IDS = np.pad(np.array([[[1, 1, 0, 2]]]), ((1, 1), (5, 122), (9, 115)))


def exported(folder, labels, classes, blank=(), absent=()):
    (folder / "series").mkdir(exist_ok=True)
    uids = [f"1.2.3.{index + 1}" for index in range(3)]
    for index, uid in enumerate(uids):
        data = pydicom.dcmread(pydicom.data.get_testdata_file("CT_small.dcm", download=False))
        data.SOPInstanceUID, data.ImagePositionPatient = uid, [0, 0, 5 * index]
        data.update(dict.fromkeys(blank, ""))
        for keyword in absent:
            delattr(data, keyword)
        data.save_as(folder / "series" / f"{index}.dcm")
    export_image("dicom-seg", folder, open_image(folder / "series"), Instances(IDS, classes, np.ones(3)), labels)
    result = highdicom.seg.segread(folder / "dicom-seg" / "series.dcm")
    options = {"combine_segments": True, "assert_missing_frames_are_empty": True}
    assert (result.get_pixels_by_source_instance(uids, **options) == IDS).all()
    return result


@pytest.mark.parametrize("how", ["blank", "absent"])
def test_an_anonymised_series_gets_the_same_study_each_time(tmp_path, how):
    removed = {how: ["StudyID", "StudyInstanceUID", "Modality", "SliceThickness"]}
    first, second = (exported(tmp_path, ["duct", "cyst"], np.arange(3), **removed) for _ in range(2))
    assert first.StudyInstanceUID.is_valid
    assert first.StudyInstanceUID == second.StudyInstanceUID


def test_a_number_without_a_class_has_no_segment(tmp_path):
    result = exported(tmp_path, ["", "duct", "", "cyst"], np.array([0, 2, 4]))
    assert [segment.SegmentLabel for segment in result.SegmentSequence] == ["duct", "cyst"]
