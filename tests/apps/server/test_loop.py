"""Solids, corrective points and painted corrections, as 3D Slicer sends them, with a scripted model."""

from types import SimpleNamespace

import nibabel
import numpy as np
import pytest

from boxnet.annotations import Annotation, Shape, read_clicks, write_clicks
from boxnet.imaging import Instances
from boxnet.inference.refiner import Refiner

pytest.importorskip("monailabel")

import SimpleITK as sitk

from boxnet.apps.server.application import InferType, Task
from boxnet.apps.server.image_folder import ImageFolder
from boxnet.apps.server.labelling import Labelling

SOLID = [[10, 40, 10], [50, 40, 10], [30, 26, 10], [30, 54, 10], [30, 40, 4], [30, 40, 16]]


class Slicer:
    """Keeps each segment's two point lists, and sends them as ``onClickDeepgrow`` does for each kind of model."""

    def __init__(self, folder):
        self.folder, self.foreground, self.background = folder, [], []
        nibabel.save(nibabel.Nifti1Image(np.zeros((120, 80, 20), np.uint8), np.eye(4)), folder / "a.nii.gz")
        self.proposed = np.zeros((20, 80, 120), np.int32)
        self.proposed[5:15, 5:30, 70:111], self.proposed[5:15, 50:75, 70:111] = 1, 2
        self.restart_server()

    def restart_server(self):
        model = SimpleNamespace(
            labels=["liver", "spleen"],
            segment=lambda *_: Instances(self.proposed, np.array([0, 2, 2]), np.ones(3)),
            outliner=SimpleNamespace(result=Refiner),
        )
        models = SimpleNamespace(current=lambda: model, newest=lambda: model)
        self.labelling = Labelling(ImageFolder(self.folder / "a.nii.gz", self.folder / "clicks"), models, [])

    def infer(self, kind, **params):
        file, self.reply = Task(self.labelling, kind, "")({"image": "a", "result_extension": ".nrrd", **params})
        return sitk.GetArrayFromImage(sitk.ReadImage(file))

    def clicks(self, *points):
        self.foreground += points
        return self.infer(InferType.DEEPEDIT, liver=[], spleen=self.foreground, label="spleen")

    def corrections(self, foreground=(), background=()):
        self.foreground += foreground
        self.background += background
        return self.infer(InferType.DEEPGROW, label="spleen", foreground=self.foreground, background=self.background)

    def submit(self, mask):
        sitk.WriteImage(sitk.GetImageFromArray(mask), self.folder / "label.nii.gz")
        self.labelling.submit(self.labelling.folder.open("a"), self.folder / "label.nii.gz", {})
        return self.stored()

    def stored(self):
        return read_clicks(self.folder / "clicks/a.json", (120, 80), 20)


@pytest.fixture
def slicer(tmp_path):
    return Slicer(tmp_path)


def kinds(annotation):
    return [(shape.kind, shape.axis, shape.slice) for shape in annotation.objects]


def test_six_points_in_space_are_a_solid_and_six_in_a_plane_within_it_a_cross_section(slicer, six):
    mask = slicer.clicks(*SOLID)
    assert np.flatnonzero(mask.any((1, 2))).tolist() == list(range(4, 17)) and mask[6, 40, 47] == 0
    sideways = [[22, y, z] for y, z, _ in six(40, 10, a=10, b=5)]
    mask = slicer.clicks(*six(30, 40, 6, a=19), *sideways)
    assert mask[6, 40, 47] == 2 and not slicer.reply["problems"] and slicer.reply["objects"] == 1
    stored = slicer.submit(mask)
    assert kinds(stored) == [("extremes", None, None), ("clicks", None, 6), ("clicks", "x", 22)] and stored.complete


def test_a_moved_point_keeps_its_solids_corrections_and_a_deleted_one_takes_the_solid(slicer):
    slicer.clicks(*SOLID)
    slicer.corrections(background=[[44, 40, 12]])
    slicer.foreground[1] = [54, 40, 10]
    assert slicer.clicks()[[10, 12], 40, [52, 44]].tolist() == [2, 0]
    del slicer.foreground[0]
    assert not slicer.clicks().any() and not (slicer.folder / "clicks/a.json").exists()


@pytest.mark.parametrize("restart", [False, True])
def test_corrective_points_share_a_list_with_the_sixes_and_can_be_taken_back(slicer, six, restart):
    plain = slicer.clicks(*SOLID)
    mask = slicer.corrections([[46, 52, 10]], [[16, 40, 10]])
    assert (mask[10, 52, 46], mask[10, 40, 16], slicer.reply["label_names"]) == (1, 0, {"spleen": 1})
    assert [(shape.inside, shape.outside) for shape in slicer.stored().objects] == [(((46, 52, 10),), ((16, 40, 10),))]
    if restart:
        slicer.restart_server()
    assert slicer.clicks(*six(90, 40, 2))[2, 40, 90] == 2 and not slicer.reply["unfinished"]
    slicer.corrections()
    slicer.foreground.remove([46, 52, 10])
    slicer.background.clear()
    assert (slicer.corrections()[4:] == (plain[4:] > 0)).all()
    slicer.corrections([[115, 75, 19]])
    assert "No object is near" in slicer.reply["problems"][0]


def test_only_the_corrected_proposal_is_stored_before_submit(slicer):
    slicer.infer(InferType.SEGMENTATION)
    mask = slicer.corrections(background=[[75, 15, 10]])
    assert (mask[10, 15, 75], mask[9, 15, 75], mask[10, 60, 75]) == (0, 1, 1)
    assert slicer.stored().label_counts() == {"spleen": 1}
    mask = slicer.clicks(*SOLID)
    assert mask[10, 60, 75] == 2 and slicer.stored().label_counts() == {"spleen": 2}
    assert slicer.submit(mask).label_counts() == {"spleen": 3}


@pytest.mark.parametrize("restart", [False, True])
def test_painting_a_solid_changes_only_the_slices_that_were_painted(slicer, restart):
    mask = slicer.clicks(*SOLID)
    if restart:
        slicer.restart_server()
    mask[8, :, 40:] = 0
    mask[17] = mask[16]
    for _ in range(2):
        stored = slicer.submit(mask)
        assert kinds(stored) == [("extremes", None, None), ("polygon", None, 8), ("polygon", None, 17)]
    mask[8, :, 35:] = 0
    assert slicer.submit(mask).label_counts() == {"spleen": 1}
    assert (slicer.clicks()[[8, 17]] == mask[[8, 17]]).all() and not slicer.reply["problems"]


def test_a_solid_with_an_erased_slice_becomes_its_outlines_and_an_erased_one_is_set_aside(slicer):
    mask = slicer.clicks(*SOLID)
    mask[16] = 0
    assert {shape.kind for shape in slicer.submit(mask).objects} == {"polygon"}
    assert (slicer.clicks() == mask).all() and slicer.stored().label_counts() == {"spleen": 1}
    assert read_clicks(slicer.folder / "clicks/.replaced/a.json").objects[0].extremes


def test_holes_spines_and_rejections_outlast_clicking_and_submit(slicer, six):
    flat = [[point[:2] for point in six(90, 40, a=a, b=a)] for a in (20, 5)]
    objects = (
        Shape(label="liver", slice=1, group=1, clicks=flat[0]),
        Shape(label="liver", slice=1, group=1, clicks=flat[1], hole=True),
        Shape(label="liver", slice=2, rejected=True, polygon=[[70, 5], [90, 5], [80, 15]]),
        Shape(label="liver", slice=2, spine=[[70, 60], [110, 64]], edge=[[90, 66]]),
    )
    write_clicks(slicer.folder / "clicks/a.json", Annotation(complete=False, objects=objects))
    mask = slicer.clicks(*SOLID)
    assert (mask[1, 40, 90], mask[1, 40, 100], mask[2, 8, 80], mask[2, 62, 90]) == (0, 1, 0, 1)
    assert slicer.submit(mask).objects[:4] == objects and not (slicer.folder / "clicks/.replaced").exists()
