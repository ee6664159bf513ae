"""The plan of a 3D network, and that its patches and its predictions lie where the volume does."""

import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxnet.annotations import Annotation, Shape, write_clicks
from boxnet.datasets.plan import Plan
from boxnet.datasets.samplers import Crops, Source, Stack, pack
from boxnet.datasets.study import Study
from boxnet.datasets.view import View
from boxnet.errors import BoxNetError
from boxnet.imaging import open_image
from boxnet.inference.volumes import VolumeLogits
from boxnet.training.cores import end_sections
from boxnet.transforms import SeparateInstances


def study_of(folder, spacing, depth=40, side=10, spatial_dims=None, spans=((5, 14),)):
    (folder / "images").mkdir()
    voxels = np.random.default_rng(0).integers(200, size=(100, 90, depth), dtype=np.uint8)
    nibabel.save(nibabel.Nifti1Image(voxels, np.diag([*spacing, 1])), folder / "images/a.nii")
    square = (np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * side + 5).tolist()
    shapes = [Shape(polygon=square, slice=z, group=n) for n, (a, b) in enumerate(spans, 1) for z in range(a, b + 1)]
    write_clicks(folder / "clicks/a.json", Annotation(complete=True, objects=shapes))
    return Study(images=folder / "images", clicks=folder / "clicks", spatial_dims=spatial_dims)


@pytest.mark.parametrize(
    ("spacing", "depth", "side", "first_stride", "voxel"),
    [
        ((1, 1, 1), 40, 10, (2, 2, 2), (1, 1)),
        ((1, 1, 2.5), 40, 10, (1, 2, 2), (1, 2.5)),
        ((0.8, 0.8, 1.5), 40, 75, (2, 2, 2), (3, 3)),
        ((1, 1, 5), 40, 10, None, None),
        ((1, 1, 1), 15, 10, None, None),
    ],
)
def test_each_axis_is_planned_from_its_spacing(tmp_path, spacing, depth, side, first_stride, voxel):
    plan = study_of(tmp_path, spacing, depth, side).plan
    assert next(iter(plan.strides), None) == first_stride
    if voxel:
        assert (plan.spacing / plan.scale / plan.zoom, plan.slice_spacing / plan.slice_zoom) == pytest.approx(voxel)
        assert not (plan.patch % np.prod(plan.strides, 0)).any() and np.prod(plan.patch) <= 48**3


def test_3d_is_refused_for_pictures(generated):
    with pytest.raises(BoxNetError, match=r"generated_00\.png: a 3D network needs volumes"):
        _ = Study(images=generated / "images", clicks=generated / "clicks", spatial_dims=3).plan


def test_objects_of_one_class_lose_the_cores_at_their_ends_but_not_at_the_volumes(tmp_path):
    [case] = study_of(tmp_path, (1, 1, 1), spans=[(0, 6), (7, 13)]).cases
    assert sorted(case.annotation.objects[n].index for n in end_sections(case)) == [6, 7, 13]


@given(step=st.sampled_from([-2.0, -1.0, 1.0, 1.7]), number=st.integers(0, 999))
def test_a_3d_patchs_targets_lie_on_its_pixels_and_unknown_slices_have_no_weight(step, number):
    z, y, x = np.indices((20, 30, 36))
    inside = np.hypot(np.hypot(z - 9, y - 12), x - 20) < 7
    planes = {index: index for index in range(0, 20, 2)}
    pixels = np.stack([inside, z % 2], -1).astype(np.float32)
    targets = [pack(each, each, np.ones(each.shape)) for each in inside]
    stack, plan = Stack(pixels, planes, step), Plan(labels=["a"], colours=2, strides=[(2, 2, 2)], patch=(8, 16, 24))
    crops = Crops(plan=plan, patch=plan.patch, batch=2)
    crops.prepare(
        pixels, targets, {n: Source(np.array([[20, 12]]), ["a"], np.eye(2), [False], stack, n) for n in planes}
    )
    images, wanted = crops[number]
    known = wanted[:, 2] > 0
    assert images.shape == (2, 2, 8, 16, 24) and known.any() and not images[:, 1][known].any()
    assert (images[:, 0] - wanted[:, 0])[known].abs().max() < 0.05


@pytest.mark.parametrize(("zoom", "slice_zoom"), [(1, 1), (0.5, 0.4)])
def test_logits_return_to_the_voxels_that_they_came_from(tmp_path, zoom, slice_zoom):
    z, y, x = np.indices((40, 60, 80))
    depth = 12 - np.hypot(np.hypot(z - 17, y - 25), x - 50)
    nibabel.save(nibabel.Nifti1Image(depth.T.astype(np.float32), np.eye(4)), tmp_path / "a.nii")
    plan = Plan(labels=["a"], colours=1, strides=[(2, 2, 2)], scale=0.8, zoom=zoom, slice_zoom=slice_zoom)
    view = View(open_image(tmp_path / "a.nii"), plan)
    logits = VolumeLogits(view, lambda data: {"image": data["image"].read(data["window"]).T}, lambda x: x.repeat(3, -1))
    window = view.window(40, 10, 30, 25, 9)
    assert np.abs(logits.at(window) - view.read(window)).mean() < 0.15 / slice_zoom**2
    found = SeparateInstances().separate(logits.values, (80, 60, 40)).ids > 0
    assert 2 * (found & (depth > 0)).sum() / (found.sum() + (depth > 0).sum()) > 0.95
