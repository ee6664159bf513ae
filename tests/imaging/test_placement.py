from itertools import permutations, product

import nibabel
import numpy as np
import pytest

from boxnet.errors import BoxNetError
from boxnet.imaging import open_image, read_mask


@pytest.fixture
def voxels():
    """Classes by [x, y, slice], with no symmetry, and a margin of background."""
    return np.pad(np.random.default_rng(0).integers(4, size=(7, 6, 3), dtype=np.uint8), 2)


@pytest.fixture
def placed(tmp_path):
    """A nibabel mask, read on the grid of a nibabel image, by [x, y, slice]."""

    def placed(mask, image):
        mask.to_filename(tmp_path / "mask.nii"), image.to_filename(tmp_path / "image.nii")
        return read_mask(tmp_path / "mask.nii", "classes", on=open_image(tmp_path / "image.nii")).values.T

    return placed


def shifted(affine, *offset):
    return affine @ nibabel.affines.from_matvec(np.eye(3), offset)


def test_a_mask_lands_on_its_voxels_in_every_orientation_and_crop(voxels, oblique, placed):
    random, image = np.random.default_rng(1), nibabel.Nifti1Image(voxels, oblique)
    larger = nibabel.Nifti1Image(np.pad(voxels, 2), shifted(oblique, -2, -2, -2))
    for order, signs in product(permutations(range(3)), product((1, -1), repeat=3)):
        cropped = larger.slicer[tuple(slice(random.integers(5), -random.integers(1, 5)) for _ in range(3))]
        for mask in image, cropped:
            assert np.array_equal(placed(mask.as_reoriented(np.c_[order, signs]), image), voxels)


@pytest.mark.parametrize("axis", range(3))
def test_a_mask_of_one_plane_lands_in_its_volume(axis, voxels, oblique, placed):
    image, window = nibabel.Nifti1Image(voxels, oblique), (slice(None),) * axis + (slice(3, 4),)
    expected = np.zeros_like(voxels)
    expected[window] = voxels[window]
    assert np.array_equal(placed(image.slicer[window], image), expected)


def test_a_default_affine_states_no_position(voxels, oblique, placed):
    unit, aligned = shifted(np.eye(4), -5, -5, -3), shifted(np.diag([2, 2, 3, 1]), -5, -5, -3)
    for mask, image in [
        (np.eye(4), oblique),
        (oblique, np.eye(4)),
        (np.eye(4), unit),
        (np.eye(4), shifted(np.eye(4), 1, 1, 1)),
        (np.diag([2, 2, 3, 1]), aligned),
    ]:
        assert np.array_equal(placed(nibabel.Nifti1Image(voxels, mask), nibabel.Nifti1Image(voxels, image)), voxels)


def test_an_origin_of_zero_is_believed_beside_a_shifted_twin(voxels, placed):
    mask = nibabel.Nifti1Image(np.roll(voxels, -2, axis=0), shifted(np.eye(4), 2, 0, 0))
    assert np.array_equal(placed(mask, nibabel.Nifti1Image(voxels, np.eye(4))), voxels)


def test_a_mask_may_carry_the_qform_that_itk_saw(voxels, oblique, placed):
    image = nibabel.Nifti1Image(voxels, oblique)
    image.set_qform(qform := shifted(oblique, 1, 0, 0), 1, update_affine=False)
    assert np.array_equal(placed(nibabel.Nifti1Image(voxels, qform), image), voxels)


@pytest.mark.parametrize("change", [np.diag([2, 2, 1, 1]), shifted(np.eye(4), 0.5, 0, 0), shifted(np.eye(4), 0, 90, 0)])
def test_grids_that_cannot_be_reconciled_are_refused_with_both_shown(change, voxels, oblique, placed):
    with pytest.raises(
        BoxNetError, match=r"mask\.nii: its grid \(11×10×7 .*image\.nii \(11×10×7 voxels of 0.5×0.8×3 mm"
    ):
        placed(nibabel.Nifti1Image(voxels, oblique @ change), nibabel.Nifti1Image(voxels, oblique))
