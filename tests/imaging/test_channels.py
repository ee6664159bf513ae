import json
import pickle

import nibabel
import nrrd
import numpy as np
import PIL.Image
import pytest
import tifffile

from boxnet.errors import BoxNetError
from boxnet.imaging import find_images, open_image, write_mask

NAMES = ("Actin", "488", "DAPI")


@pytest.fixture(params=["ome", "imagej", "slide"])
def stains(request, tmp_path, stack):
    with tifffile.TiffWriter(tmp_path / "a.tif", ome=request.param != "imagej", imagej=request.param == "imagej") as f:
        names = {"Labels": list(NAMES)} if request.param == "imagej" else {"Channel": {"Name": list(NAMES)}}
        tiled = {"tile": (16, 16), "subifds": 1} if request.param == "slide" else {}
        f.write(stack[:3], photometric="minisblack", metadata={"axes": "CYX", **names}, **tiled)
        if tiled:
            f.write(stack[:3, ::2, ::2], photometric="minisblack", tile=(16, 16), subfiletype=1)
    assert open_image(tmp_path / "a.tif").is_slide == bool(tiled)
    return tmp_path / "a.tif"


def test_channels_are_chosen_by_name_or_number(stains, stack, tmp_path):
    whole = open_image(stains)
    assert (whole.channel_names, whole.is_colour) == (NAMES, False)
    for channels in ["dapi", "488"], [3, "2"]:
        image = pickle.loads(pickle.dumps(open_image(stains, [2], channels)))
        assert (image.channels, image.channel_names, image.spacing[0]) == (2, ("DAPI", "488"), 2)
        assert np.array_equal(image.read()[0], np.dstack([stack[2], stack[1]]))
        assert np.array_equal(image.read_window(3, 2, 20, 9), image.read()[0, 2:11, 3:23])
    assert np.array_equal(open_image(write_mask(tmp_path / "masks", image, stack[:1])).read()[..., 0], stack[:1])


@pytest.mark.parametrize("channel", ["GFP", 0, 4])
def test_an_absent_channel_is_refused_with_those_there_are(channel, stains):
    with pytest.raises(BoxNetError, match="its channels are 1 Actin, 2 488, 3 DAPI"):
        open_image(stains, channels=[channel])


def test_only_rgb_samples_are_colour(tmp_path, colour, grey):
    for name in "a.png", "a.tif":
        PIL.Image.fromarray(colour).save(tmp_path / name)
        assert open_image(tmp_path / name).is_colour
        assert not open_image(tmp_path / name, channels=[3, 2, 1]).is_colour
        assert np.array_equal(open_image(tmp_path / name, channels=["Green"]).read()[0, ..., 0], colour[..., 1])
    nibabel.Nifti1Image(colour[:, :, None], np.eye(4)).to_filename(tmp_path / "a.nii")
    assert not open_image(tmp_path / "a.nii").is_colour
    for kind in "RGB-color", "list":
        nrrd.write(str(tmp_path / "a.nrrd"), colour.T, {"kinds": [kind, "domain", "domain"]})
        assert open_image(tmp_path / "a.nrrd").is_colour == (kind != "list")


def test_a_lone_unnamed_channel_answers_to_any_name(tmp_path, grey):
    PIL.Image.fromarray(grey).save(tmp_path / "a.png")
    assert open_image(tmp_path / "a.png", channels=["DAPI"]).channels == 1
    with pytest.raises(BoxNetError, match="no channel '2'"):
        open_image(tmp_path / "a.png", channels=[2])


def test_time_in_a_nifti_is_not_taken_for_channels(tmp_path, stack):
    (tmp_path / "imagesTr").mkdir()
    file = nibabel.Nifti1Image(np.stack([stack.T, stack.T + 1], axis=3), np.eye(4))
    file.to_filename(path := tmp_path / "imagesTr/a.nii")
    assert open_image(path).channels == 2
    file.header.set_xyzt_units("mm", "sec")
    file.to_filename(path)
    with pytest.raises(BoxNetError, match=r"time series of 2 frames.*--channels"):
        open_image(path)
    assert np.array_equal(open_image(path, channels=[2]).read()[..., 0], stack + 1)
    (tmp_path / "dataset.json").write_text(json.dumps({"modality": {"0": "T2", "1": "ADC"}}))
    assert open_image(path).channel_names == ("T2", "ADC")


@pytest.mark.parametrize("thin", [0, 1, 2])
@pytest.mark.parametrize("suffix", [".nii", ".nrrd"])
def test_a_volume_one_voxel_thick_is_a_picture(thin, suffix, tmp_path, grey):
    voxels, lengths = np.expand_dims(grey.T, thin), np.insert([0.5, 0.8], thin, 3)
    if suffix == ".nii":
        nibabel.Nifti1Image(voxels, np.diag([*lengths, 1])).to_filename(tmp_path / "a.nii")
    else:
        nrrd.write(str(tmp_path / "a.nrrd"), voxels, {"space": "RAS", "space directions": np.diag(lengths)})
    image = open_image(tmp_path / f"a{suffix}")
    assert np.array_equal(image.read(), grey[None, ..., None])
    assert image.spacing == pytest.approx((0.5, 0.8, 3))
    assert np.allclose(image.affine @ [4, 5, 0, 1], [*np.insert([2, 4], thin, 0), 1])
    path = write_mask(tmp_path / "masks", image, grey[None])
    assert np.array_equal(nibabel.load(path).dataobj if suffix == ".nii" else nrrd.read(str(path))[0], voxels)


def test_nnunets_files_are_one_image_where_its_dataset_says_so(tmp_path, stack):
    (tmp_path / "imagesTr").mkdir()
    for n in range(2):
        nibabel.Nifti1Image(stack.T + n, np.eye(4)).to_filename(tmp_path / f"imagesTr/a_000{n}.nii")
    assert list(find_images(tmp_path / "imagesTr")) == ["a_0000", "a_0001"]
    (tmp_path / "dataset.json").write_text(json.dumps({"channel_names": {"0": "T1", "1": "T2"}}))
    (path,) = find_images(tmp_path / "imagesTr").values()
    assert np.array_equal(open_image(path).read(), np.stack([stack, stack + 1], axis=3))
    assert np.array_equal(open_image(path, channels=["t2"]).read()[..., 0], stack + 1)
    (tmp_path / "imagesTr/a_0001.nii").unlink()
    with pytest.raises(BoxNetError, match=r"a_0001\.nii: no such file"):
        open_image(path)
