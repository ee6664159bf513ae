"""Written masks, read by a library that did not write them, lie on their source."""

import itk
import nibabel
import nrrd
import numpy as np
import PIL.Image
import pytest

from boxnet.errors import BoxNetError
from boxnet.imaging import open_image, read_mask, write_mask

FLIP = np.diag([-1, -1, 1, 1])


def read_with_itk(path):
    image = itk.imread(str(path))
    lps = np.eye(4)
    lps[:3, :3] = itk.array_from_matrix(image.GetDirection()) * list(image.GetSpacing())
    lps[:3, 3] = list(image.GetOrigin())
    return itk.array_from_image(image), FLIP @ lps


def read_as_text(path):
    """A MetaImage header is parsed here, because ITK wrote it."""
    header = path.read_bytes().partition(b"ElementDataFile")[0].decode()
    fields = {key: value.split() for key, value in (line.split(" = ") for line in header.splitlines())}
    lps = np.eye(4)
    lps[:3, :3] = np.array(fields["TransformMatrix"], float).reshape(3, 3).T * np.array(fields["ElementSpacing"], float)
    lps[:3, 3] = np.array(fields["Offset"], float)
    return FLIP @ lps


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("name", ["a.nii", "a.nii.gz", "qform.nii", "a.nrrd", "a.nhdr", "ras.nrrd", "a.mha", "a.mhd"])
def test_a_volume_lies_on_its_source(name, mirrored, tmp_path, stack, oblique):
    affine = oblique * [1, -1 if mirrored else 1, 1, 1]
    source = nibabel.Nifti1Image(stack.T, None)
    source.header["descrip"] = b"SECRET"
    (source.set_qform if name == "qform.nii" else source.set_sform)(affine, "scanner")
    source.header.set_zooms([0.5, 0.8, 3])
    if ".nii" in name:
        nibabel.save(source, tmp_path / name)
    elif name == "ras.nrrd":
        header = {"space": "RAS", "space directions": affine[:3, :3].T, "space origin": affine[:3, 3], "who": "SECRET"}
        nrrd.write(str(tmp_path / name), stack.T, header)
    else:
        nibabel.save(source, tmp_path / "first.nii")
        itk.imwrite(itk.imread(str(tmp_path / "first.nii")), str(tmp_path / name))
    image = open_image(tmp_path / name)
    assert np.array_equal(image.read()[..., 0], stack)
    assert np.allclose(image.affine, affine, atol=1e-4)
    assert image.spacing == pytest.approx((0.5, 0.8, 3), abs=1e-5)

    path = write_mask(tmp_path / "masks", image, stack)
    values, placed = read_with_itk(path)
    assert np.array_equal(values, stack)
    assert np.allclose(read_as_text(path) if path.suffix == ".mha" else placed, affine, atol=1e-4)
    assert b"SECRET" not in path.read_bytes()
    wide = stack.astype(np.int64) * 1000
    assert np.array_equal(read_mask(write_mask(tmp_path / "masks", image, wide), "ids").values, wide)


def test_a_series_gives_nifti_where_itk_places_the_series(tmp_path, stack, oblique, save_series):
    folder = save_series(tmp_path / "case 1.2", stack, oblique)
    path = write_mask(tmp_path / "masks", open_image(folder), stack)
    assert path.name == "case 1.2.nii.gz"
    (values, placed), (source, source_placed) = read_with_itk(path), read_with_itk(folder)
    assert np.array_equal(values, source)
    assert np.allclose(placed, source_placed, atol=1e-3)
    assert np.allclose(placed, oblique, atol=1e-3)


def test_a_tilted_gantry_keeps_its_shear(tmp_path, stack, oblique, save_series):
    oblique[:3, 2] += oblique[:3, 1]
    path = write_mask(tmp_path / "masks", open_image(save_series(tmp_path / "a", stack, oblique)), stack)
    assert np.allclose(nibabel.load(path).affine, oblique, atol=1e-3)


def test_nifti_units_scaling_and_missing_position(tmp_path, stack):
    source = nibabel.Nifti1Image(stack.T, None)
    nibabel.save(source, tmp_path / "bare.nii")
    source.header.set_zooms([2, 4, 8])
    source.header.set_xyzt_units("micron")
    source.header.set_slope_inter(2, -1000)
    nibabel.save(source, tmp_path / "a.nii")
    assert open_image(tmp_path / "bare.nii").spacing is None
    image = open_image(tmp_path / "a.nii")
    assert image.affine is None
    assert image.spacing == pytest.approx((0.002, 0.004, 0.008))
    assert np.array_equal(image.read()[..., 0], 2.0 * stack - 1000)
    mask = read_mask(write_mask(tmp_path / "masks", image, stack))
    assert mask.image.spacing == image.spacing
    assert np.array_equal(mask.values, stack)


def test_ids_past_sixteen_bits_become_tiff_and_remove_no_other_file(tmp_path, grey):
    PIL.Image.fromarray(grey).save(tmp_path / "a.b.png")
    image = open_image(tmp_path / "a.b.png")
    for factor, name in [(1, "a.b.png"), (1000, "a.b.tif")]:
        path = write_mask(tmp_path / "masks", image, ids := grey[None].astype(int) * factor)
        assert path.name == name
        assert {file.name for file in path.parent.iterdir()} == {"a.b.png", name}
        assert np.array_equal(open_image(path).read()[..., 0], ids)
    assert open_image(path.with_suffix(".png")).dtype == np.uint16


def test_a_mask_never_replaces_its_image(tmp_path, grey):
    PIL.Image.fromarray(grey).save(tmp_path / "a.png")
    with pytest.raises(BoxNetError, match="another folder"):
        write_mask(tmp_path, open_image(tmp_path / "a.png"), grey[None] > 9)
    with pytest.raises(BoxNetError, match="cannot be written"):
        write_mask(tmp_path / "a.png", open_image(tmp_path / "a.png"), grey[None] > 9)
    assert np.array_equal(PIL.Image.open(tmp_path / "a.png"), grey)
