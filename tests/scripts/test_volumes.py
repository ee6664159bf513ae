"""The whole job on generated CT, with clicks on some of its slices."""

import nibabel
import numpy as np
import pytest

from boxnet.annotations import write_clicks
from boxnet.annotations.simulation import simulate_clicks
from boxnet.imaging import open_image, read_mask
from boxnet.scripts import Model, fit, predict
from boxnet.transforms.preprocessing import preprocess

AFFINE = np.diag([0.8, 0.8, 2.0, 1.0])
CLICKED = (1, 3, 5, 8)


def save(path, voxels):
    path.parent.mkdir(exist_ok=True)
    nibabel.save(nibabel.Nifti1Image(voxels.astype(np.int16), AFFINE), path)


def voxels(path):
    return np.asarray(nibabel.load(path).dataobj)


@pytest.fixture(scope="module")
def study(tmp_path_factory, quick):
    """A bright "artery" and a dark "cyst" in soft tissue, with air round it."""
    folder, (x, y, z) = tmp_path_factory.mktemp("ct"), np.mgrid[:72, :56, :10]
    truth = (np.hypot(x - 20 - z / 2, y - 20) < 10) + 2 * (np.hypot(x - 50, (y - 34) * 1.3) < 12)
    values = np.array([40, 240, -120])[truth] + np.random.default_rng(0).normal(0, 10, truth.shape)
    save(folder / "images/a.nii.gz", np.where(y < 3, -1000, values))
    save(folder / "truth/a.nii.gz", truth)
    shapes = simulate_clicks(read_mask(folder / "truth/a.nii.gz").instances(), ["artery", "cyst"])
    sparse = shapes.replace(complete=None, objects=[shape for shape in shapes.objects if shape.slice in CLICKED])
    write_clicks(folder / "clicks/a.json", sparse)
    fit(folder / "images", folder / "clicks", out=folder / "run", **quick | {"steps": 90, "patch": 48, "batch": 4})
    predict(folder / "run", folder / "images", out=folder / "predicted")
    return folder


def test_all_slices_get_masks_in_the_volumes_own_geometry(study):
    truth, made = voxels(study / "truth/a.nii.gz"), voxels(study / "run/classes/a.nii.gz")
    assert nibabel.load(study / "run/masks/a.nii.gz").affine == pytest.approx(AFFINE)
    assert (made == truth)[..., 1:9].mean((0, 1)).min() > 0.98
    assert voxels(study / "run/masks/a.nii.gz").max() == 2


def test_the_model_finds_both_classes_on_every_slice(study):
    truth, found = voxels(study / "truth/a.nii.gz"), voxels(study / "predicted/classes/a.nii.gz")
    for kind in (1, 2):
        assert (((found == kind) & (truth == kind)).sum((0, 1)) / (truth == kind).sum((0, 1))).min() > 0.6
    assert (found == truth).mean() > 0.9


@pytest.mark.parametrize("axes", [[[0, -1], [1, -1], [2, 1]], [[2, 1], [0, -1], [1, 1]]])
def test_the_same_volume_stored_another_way_gives_the_same_objects(study, tmp_path, axes):
    nibabel.save(nibabel.load(study / "images/a.nii.gz").as_reoriented(np.array(axes)), tmp_path / "a.nii.gz")
    found = nibabel.load(predict(study / "run", tmp_path / "a.nii.gz", out=tmp_path / "out") / "a.nii.gz")
    assert found.affine == pytest.approx(nibabel.load(tmp_path / "a.nii.gz").affine)
    assert np.array_equal(nibabel.as_closest_canonical(found).dataobj, voxels(study / "predicted/masks/a.nii.gz"))


def test_ct_has_one_window_that_metal_does_not_shift(study, tmp_path):
    model, metal = Model.load(study / "run"), voxels(study / "images/a.nii.gz").copy()
    low, high = model.plan.window
    assert -400 < low < -100 and 220 < high < 500
    metal[:8] = 3000
    save(tmp_path / "metal.nii.gz", metal)
    plain, shiny = (model.view(open_image(path)) for path in (study / "images/a.nii.gz", tmp_path / "metal.nii.gz"))
    assert np.array_equal(*(preprocess(model.preprocessing, view, view.whole(4))[:, 20:] for view in (plain, shiny)))
