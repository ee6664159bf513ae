import json

import numpy as np
import pydicom
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from boxnet.datasets.cases import class_numbers, load_cases
from boxnet.errors import BoxNetError
from boxnet.imaging import MaskSet, find_images, find_masks, open_image

SHAPE = (5, 13, 11)  # a frame's bits do not fill whole bytes
STUDY = {"StudyInstanceUID": "1.2", "FrameOfReferenceUID": "1.5", "SliceThickness": 3}
STUDY |= dict.fromkeys(("PatientBirthDate", "PatientSex", "AccessionNumber", "StudyID", "StudyDate", "StudyTime"), "")


@pytest.fixture
def series(tmp_path, save_series, oblique):
    """A second patient lies in the same place."""
    slices = np.zeros(SHAPE, np.uint16)
    save_series(tmp_path / "pacs/p2/ct", slices, oblique, SeriesInstanceUID="1.9", PatientID="other")
    return save_series(tmp_path / "pacs/p1/ct", slices, oblique, **STUDY)


@pytest.fixture
def box(oblique):
    """The contour in LPS round (left, top) to (right, bottom) on a slice."""

    def contour(left, top, right, bottom, index):
        corners = [[x, y, index, 1] for x, y in ((left, top), (right, top), (right, bottom), (left, bottom))]
        return (corners @ oblique.T)[:, :3] * [-1, -1, 1]

    return contour


@pytest.fixture
def classes():
    values = np.zeros(SHAPE, np.uint8)
    values[1:4, 2:9, 1:8], values[2, 3:5, 2:6] = 1, 2
    return values


def save_seg(path, series, values, kind="BINARY", names=("liver", "tumour")):
    highdicom = pytest.importorskip("highdicom")
    tissue = pydicom.sr.codedict.codes.SCT.Tissue
    segments = [highdicom.seg.SegmentDescription(n, name, tissue, tissue, "MANUAL") for n, name in enumerate(names, 1)]
    sources = [pydicom.dcmread(file) for file in open_image(series).dicom_files]
    made = highdicom.seg.Segmentation(sources, values, kind, segments, "1.7", 9, highdicom.UID(), 1, "a", "b", "1", "0")
    path.parent.mkdir(exist_ok=True)
    made.save_as(path)
    return path


def read_all(source, images=None):
    found = find_masks(source, images and find_images(images))
    return {stem: MaskSet(found.values()).read(path) for stem, path in found.items()}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["BINARY", "FRACTIONAL", "LABELMAP"])
def test_a_segmentation_finds_its_series_and_its_voxels(kind, series, classes, tmp_path):
    overlapping = np.stack([classes > 0, classes == 2], axis=3).astype(np.uint8)
    path = save_seg(tmp_path / "masks/any.dcm", series, classes if kind == "LABELMAP" else overlapping, kind)
    ((stem, mask),) = read_all(path.parent, tmp_path / "pacs").items()
    assert (stem, mask.kind, mask.labels) == ("p1/ct", "classes", ("liver", "tumour"))
    assert np.array_equal(mask.values, classes)
    assert np.array_equal(MaskSet([path]).read(path, on=open_image(series)).values, classes)  # by its own grid


@pytest.mark.filterwarnings("ignore")
def test_a_file_for_each_organ_makes_one_mask_but_two_of_one_organ_are_refused(series, classes, tmp_path):
    for number, name in enumerate(("liver", "tumour"), 1):
        save_seg(tmp_path / f"pacs/{name}.dcm", series, (classes == number).astype(np.uint8), names=[name])
    assert list(find_images(tmp_path / "pacs")) == ["p1/ct", "p2/ct"]
    assert np.array_equal(read_all(tmp_path / "pacs")["p1/ct"].values, classes)
    save_seg(tmp_path / "pacs/again.dcm", series, (classes == 1).astype(np.uint8), names=["Liver"])
    with pytest.raises(BoxNetError, match="keep one"):
        read_all(tmp_path / "pacs")


@pytest.mark.filterwarnings("ignore")
def test_a_segmentation_of_a_cine_belongs_to_the_frame_whose_files_it_names(save_series, oblique, classes, tmp_path):
    for time in range(3):
        folder = save_series(tmp_path / "new", np.zeros(SHAPE, np.uint16), oblique, TriggerTime=time, **STUDY)
        (tmp_path / "cine").mkdir(exist_ok=True)
        for file in folder.iterdir():
            file.move(tmp_path / "cine" / f"{time}{file.name}")
    save_seg(tmp_path / "a.dcm", find_images(tmp_path)["cine_t001"], classes)
    ((stem, mask),) = read_all(tmp_path).items()
    assert stem == "cine_t001"
    assert np.array_equal(mask.values, classes)


@pytest.mark.parametrize("margin", [0.5, 0])
def test_contours_round_pixels_or_through_their_centres(margin, series, box, instruments, tmp_path):
    outer = [box(1 - margin, 2 - margin, 8 + margin, 10 + margin, index) for index in (1, 2, 7)]
    hole = box(3 + margin, 4 + margin, 6 - margin, 8 - margin, 2)
    structures = {"isocentre": [outer[0][:1]], "liver": [*outer, hole]}
    instruments.write_rtstruct(series / "rs.dcm", structures)
    expected = np.zeros(SHAPE, int)
    expected[1:3, 2:11, 1:9], expected[2, 5:8, 4:6] = 2, 0
    assert np.array_equal(read_all(tmp_path / "pacs")["p1/ct"].values, expected)


def test_structures_train_under_their_names_and_a_legend_chooses_some(series, box, instruments, tmp_path):
    structures = {"BODY": [box(0.5, 0.5, 9.5, 11.5, 2)], "Liver": [box(2.5, 2.5, 6.5, 7.5, 2)]}
    instruments.write_rtstruct(tmp_path / "masks/rs.dcm", structures)
    cases = load_cases(tmp_path / "pacs", masks=tmp_path / "masks")
    assert ([case.stem for case in cases], class_numbers(cases)) == (["p1/ct"], {1: "BODY", 2: "Liver"})
    (tmp_path / "masks/labels.json").write_text(json.dumps({"1": "liver"}))
    assert class_numbers(load_cases(tmp_path / "pacs", masks=tmp_path / "masks")) == {1: "liver"}


def test_contours_that_do_not_fit_are_refused(series, box, instruments, tmp_path):
    slanted = np.vstack([box(1, 1, 5, 5, 0)[:2], box(1, 1, 5, 5, 3)[2:]])
    for contour, cause in (slanted, "do not lie on the slices"), (box(1, 1, 5, 5, 30), "outside its image"):
        instruments.write_rtstruct(tmp_path / "masks/rs.dcm", {"liver": [contour]})
        with pytest.raises(BoxNetError, match=cause):
            read_all(tmp_path / "masks", tmp_path / "pacs")
    with pytest.raises(BoxNetError, match="--images"):
        read_all(tmp_path / "masks")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", ["SEG", "RTSTRUCT"])
@settings(max_examples=20)
@given(changes=st.lists(st.tuples(st.integers(132, 10**5), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_mutated_file_gives_a_mask_or_one_line(kind, changes, series, classes, box, instruments, tmp_path):
    sound, path = tmp_path / "sound.dcm", tmp_path / "a.dcm"
    if not sound.exists():
        contours = {"liver": [box(1.5, 1.5, 6.5, 6.5, 1)]}
        save_seg(sound, series, classes) if kind == "SEG" else instruments.write_rtstruct(sound, contours)
    content = bytearray(sound.read_bytes())
    for place, value in changes:
        content[place % len(content)] = value
    path.write_bytes(content)
    try:
        assert all(mask.values.ndim == 3 for mask in read_all(path, series).values())
    except BoxNetError as error:
        assert "a.dcm" in str(error)
        assert "\n" not in str(error)
        assert "SECRET" not in str(error)
