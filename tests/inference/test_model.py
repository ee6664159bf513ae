"""What a model does round its network, shown with one that takes whatever is bright for an object."""

import nibabel
import numpy as np
import PIL.Image
import pytest
import torch
from scipy.spatial.transform import Rotation

from boxnet.datasets.appearance import appearance, ranges_of
from boxnet.datasets.plan import Plan
from boxnet.errors import BoxNetError
from boxnet.imaging import open_image
from boxnet.networks import TiledInferer
from boxnet.scripts import ImageFiles, Model, Predictor

Y, X = np.mgrid[:64, :64]


class Bright(torch.nn.Module):
    """It misses the left half of what it is shown, and so tells which way up that is."""

    stride = 1

    def forward(self, image):
        odds = torch.where(torch.arange(image.shape[3]) >= image.shape[3] // 2, 5 * image, -9)
        return odds.repeat(1, 3, 1, 1)


@pytest.fixture
def model(tmp_path):
    def make(training_spacing=None, **plan):
        torch.save({}, weights := tmp_path / "weights.pt")
        parts = {"network": Bright(), "weights": weights, "inferer": TiledInferer(), "device": "cpu"}
        return Model(plan=Plan(labels=["a"], colours=1, **plan), training_spacing=training_spacing, **parts)

    return make


@pytest.fixture
def picture(tmp_path):
    def save(pixels):
        PIL.Image.fromarray(np.random.default_rng(0).normal(pixels, 3).astype(np.uint16)).save(tmp_path / "a.png")
        return open_image(tmp_path / "a.png")

    return save


def test_an_empty_field_is_empty_and_a_dim_object_in_it_is_found(model, picture):
    vignette, disc = 200 - np.hypot(X - 40, Y - 32) ** 2 / 90, np.hypot(X - 45, Y - 32) < 8
    assert model(blank_test=False).segment(picture(vignette)).ids.any()
    assert not model().segment(picture(vignette)).ids.any()
    assert model().segment(picture(vignette + 25 * disc)).ids[0, disc].all()


@pytest.mark.parametrize("tilt", [40, 50])
def test_a_whole_volume_and_one_slice_of_it_are_turned_alike(model, tmp_path, tilt):
    affine, voxels = np.eye(4), np.zeros((64, 64, 3), np.uint8)
    affine[:3, :3] = Rotation.from_euler("y", tilt, degrees=True).as_matrix() * (1, 1, 8)
    voxels[8:24, 20:40, 1:] = 200  # on the left as it is stored, and on the right once it is turned
    nibabel.save(nibabel.Nifti1Image(voxels, affine), tmp_path / "a.nii")
    turning, image = model(orientation="LPS"), open_image(tmp_path / "a.nii")
    assert np.array_equal(turning.segment(image).ids, voxels.T > 0)
    assert np.array_equal(turning.segment_window(image, 0, 0, 64, 64, index=1).ids[0], voxels.T[1] > 0)


def test_a_spacing_is_used_or_refused(model, picture, tmp_path):
    given = {"dataset": ImageFiles(picture(100 * (X > 40)).path), "output_dir": tmp_path / "out", "spacing": 0.5}
    with pytest.raises(BoxNetError, match="--training-spacing"):
        Predictor(model=model(), **given)
    assert model(training_spacing=1).view(open_image(tmp_path / "a.png", [0.5])).whole().size == (32, 32)


def test_confidence_falls_on_an_image_unlike_the_training_ones(model, picture):
    disc = np.hypot(X - 45, Y - 32) < 8
    plain, usual = model(), picture(200 + 200 * disc)
    wary = model(appearance=ranges_of([appearance(plain.sampled_planes(plain.view(usual)), 1)]))
    assert wary.segment(picture(100 + 400 * np.roll(disc, 9, 0))).confidence[1] > 0.9
    assert wary.segment(picture(np.full(disc.shape, 200))).likeness == 1
    striped = picture(200 + 200 * (X % 8 < 4))
    assert wary.segment(striped).confidence[1:].max() < 0.1 < 0.9 < plain.segment(striped).confidence[1:].min()
