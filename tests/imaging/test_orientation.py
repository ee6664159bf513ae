import nibabel
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxnet.datasets.orientation import turn_to
from boxnet.errors import BoxNetError
from boxnet.imaging import Reorientation, axis_codes, open_image

CODES = st.permutations(["LR", "PA", "IS"]).flatmap(lambda pairs: st.tuples(*map(st.sampled_from, pairs))).map("".join)


def stored_as(codes, volume, path):
    turn = nibabel.orientations.ornt_transform(
        nibabel.io_orientation(volume.affine), nibabel.orientations.axcodes2ornt(codes)
    )
    nibabel.save(volume.as_reoriented(turn), path)
    return open_image(path)


@given(source=CODES, target=CODES)
def test_turning_agrees_with_nibabel(source, target, tmp_path, stack, oblique):
    volume = nibabel.Nifti1Image(stack.T, oblique / [*np.linalg.norm(oblique[:3, :3], axis=0), 1] * [1, 1.1, 1.2, 1])
    image, wanted = stored_as(source, volume, tmp_path / "a.nii"), stored_as(target, volume, tmp_path / "b.nii")
    assert axis_codes(image) == source
    turn = turn_to(image, target)
    assert np.array_equal(turn.apply(image.read()), wanted.read())
    assert np.shares_memory(turn.apply(image.read()), image.read())
    assert np.array_equal(turn.undo(wanted.read()[..., 0]), image.read()[..., 0])
    assert turn.spacing(image.spacing) == pytest.approx(wanted.spacing)


def test_nothing_turns_without_codes_or_depth(tmp_path, stack, oblique):
    for name, voxels, affine in [("bare", stack, None), ("placed", stack, oblique), ("slice", stack[:1], oblique)]:
        nibabel.save(nibabel.Nifti1Image(voxels.T, affine), tmp_path / f"{name}.nii")
    for name, codes in [("bare", "SLP"), ("placed", None), ("slice", "SLP")]:
        assert turn_to(open_image(tmp_path / f"{name}.nii"), codes) == Reorientation()
    with pytest.raises(BoxNetError, match="not an orientation"):
        turn_to(open_image(tmp_path / "placed.nii"), "RLS")
