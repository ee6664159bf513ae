"""Which channels, and which way up, the network sees."""

from itertools import permutations, product

import nibabel
import numpy as np
import pytest
import tifffile
from scipy.spatial.transform import Rotation

from boxnet.datasets.cases import load_cases
from boxnet.datasets.orientation import Turned, plane_matrix, turn_to
from boxnet.datasets.plan import Plan
from boxnet.datasets.planning import derive_plan
from boxnet.datasets.view import View, Window
from boxnet.errors import BoxNetError
from boxnet.imaging import Reorientation, open_image

VOXELS = np.random.default_rng(0).integers(0, 999, (7, 6, 5), np.int16)


def saved(path, image):
    nibabel.save(image, path)
    return open_image(path)


@pytest.fixture
def stains(tmp_path):
    pixels = np.arange(3, dtype=np.uint16)[:, None, None] + np.zeros((3, 8, 9), np.uint16)
    metadata = {"axes": "CYX", "Channel": {"Name": ["actin", "tubulin", "DAPI"]}}
    tifffile.imwrite(tmp_path / "a.ome.tif", pixels, metadata=metadata, photometric="minisblack")
    return open_image(tmp_path / "a.ome.tif")


def test_a_model_finds_its_channel_by_name(stains):
    view = View(stains, Plan(labels=["a"], colours=1, channel_names=["dapi"]))
    assert view.read(view.whole()).shape == (8, 9, 1) and (view.read(view.whole()) == 2).all()


@pytest.mark.parametrize("plan", [{"colours": 1}, {"colours": 3, "is_colour": True}])
def test_stains_are_never_mixed_as_if_they_were_colours(stains, plan):
    with pytest.raises(BoxNetError, match=r"3 channels \(actin, tubulin, DAPI\).*--channels"):
        View(stains, Plan(labels=["a"], **plan))


@pytest.mark.parametrize("tilt", [0, 40, 50, 80])
def test_thick_slices_stay_in_their_plane_at_any_tilt(tmp_path, tilt):
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("y", tilt, degrees=True).as_matrix() * (1.5, 1.5, 10)
    image = saved(tmp_path / "a.nii", nibabel.Nifti1Image(VOXELS, affine))
    assert turn_to(image, "LPS") == turn_to(image, "LPS", clicked=True) == Reorientation((0, 1, 2), (1, 2))


@pytest.mark.parametrize("spacing", [(1, 1, 1), (1, 1, 4)])
def test_every_way_of_storing_a_volume_turns_back(tmp_path, spacing):
    original = nibabel.Nifti1Image(VOXELS, np.diag([*spacing, 1.0]))
    for n, (order, signs) in enumerate(product(permutations(range(3)), product((1, -1), repeat=3))):
        image = saved(tmp_path / f"{n}.nii", original.as_reoriented(np.c_[order, signs]))
        turn = turn_to(image, "RAS")
        assert np.array_equal(Turned(image, turn).read()[..., 0], VOXELS.T)
        if order[2] == 2:  # its slices are the original's, so clicks on them are turned alike
            view = View(image, Plan(labels=["a"], colours=1, context=1, orientation="RAS"))
            assert np.array_equal(turn.apply(view.read(view.whole(2))[None])[0], VOXELS[:, :, 1:4].swapaxes(0, 1))
            start = np.argwhere(image.read()[..., 0] == VOXELS[3, 3, 2])[0]
            x, y = (plane_matrix(turn) @ (2, 1)).astype(int)
            assert image.read()[start[0], start[1] + y, start[2] + x, 0] == VOXELS[5, 4, 2]


def test_a_resampled_window_has_the_same_edges():
    window = Window(left=10, top=20, width=40, height=30, index=0, size=(10, 15))
    inner, outer = np.array([[-0.5, -0.5], [9.5, 14.5]]), np.array([[9.5, 19.5], [49.5, 49.5]])
    assert window.outward(inner) == pytest.approx(outer) and window.inward(outer) == pytest.approx(inner)


@pytest.mark.parametrize(("channels", "selection"), [(["green"], [1]), ([3, 2, 1], [2, 1, 0])])
def test_a_plan_remembers_channels_that_have_no_names(channels, selection, generated):
    cases = load_cases(generated / "images", generated / "clicks", channels=channels)
    plan = derive_plan(cases, rescale=False)
    for image in open_image(cases[0].path), cases[0].open():
        view = View(image, plan)
        assert np.array_equal(view.read(view.whole()), open_image(image.path).read()[0][..., selection])
