import json

import nibabel
import numpy as np
import PIL.Image
import pytest
import tifffile

from boxnet.datasets.cases import class_names, load_cases
from boxnet.errors import BoxNetError
from boxnet.scripts import check
from boxnet.scripts.demo import write_generated


def edit(path, change):
    content = json.loads(path.read_bytes())
    change(content)
    path.write_text(json.dumps(content))


def cut(path):
    path.write_bytes(path.read_bytes()[:200])


def test_check_lists_every_problem_at_once_and_fit_runs_it_first(own, fit_own, tmp_path):
    write_generated(own, 10, seed=1, shape=(96, 128))
    clicks, images = (sorted((own / name).iterdir()) for name in ("clicks", "images"))
    edit(clicks[0], lambda c: (c["objects"][0].update(colour=1), c["objects"][1].update(clicks=[[5, 5]] * 6)))
    edit(clicks[1], lambda c: c.update(version=3))
    edit(clicks[2], lambda c: c["objects"][1]["clicks"][5].__setitem__(0, 900))
    edit(clicks[3], lambda c: [shape.update(label="Cell") for shape in c["objects"][1:]])
    cut(clicks[4]), cut(images[4])
    images[5].unlink(), images[6].unlink()
    tifffile.imwrite(images[6].with_suffix(".tif"), np.ones((2, 96, 128), "u2"), imagej=True, metadata={"axes": "CYX"})
    with pytest.raises(BoxNetError) as checked:
        check(own / "images", own / "clicks")
    expected = [
        ("00.json: object 1", "unknown key 'colour'"),
        ("00.json: object 2", "no direction"),
        ("01.json", "newer"),
        ("02.json: object 2", "outside the image"),
        ("03.json: object 2", "only in case"),
        ("04.json", "cut short"),
        ("04.png", "cannot be read"),
        ("05.json", "no image"),
        ("06.tif", "has 2 channels"),
    ]
    lines = str(checked.value).splitlines()
    assert [sum(place in line and cause in line for line in lines) for place, cause in expected] == [1] * len(lines)
    with pytest.raises(BoxNetError) as fitted:
        fit_own()
    assert str(fitted.value) == str(checked.value) and not (tmp_path / "run").exists()


def test_an_image_with_no_file_is_left_out_and_an_empty_one_stays(own, capsys):
    (own / "clicks/generated_00.json").unlink()
    (own / "clicks/generated_01.json").write_text('{"objects": []}')
    assert [case.stem for case in load_cases(own / "images", own / "clicks")] == ["generated_01", "generated_02"]
    assert "1 of 3 images are not annotated" in capsys.readouterr().err
    with pytest.raises(BoxNetError, match="marks no object"):
        load_cases(own / "images/generated_01.png", own / "clicks")


def test_classes_of_masks_keep_the_order_of_their_numbers(own):
    for number, path in zip((2, 10, 1), sorted((own / "masks").iterdir()), strict=True):
        PIL.Image.fromarray(np.uint8(number) * (np.array(PIL.Image.open(path)) > 0)).save(path)
    names = class_names(load_cases(own / "images", masks=own / "masks", mask_kind="classes"))
    assert names == ["class_001", "class_002", "class_010"]


def test_a_mask_of_another_size_is_named(own):
    PIL.Image.new("L", (96, 128), 1).save(own / "masks/generated_01.png")
    with pytest.raises(BoxNetError, match=r"generated_01\.png: has 96×128 pixels, but .*images.* has 128×96$"):
        load_cases(own / "images", masks=own / "masks")


def test_a_change_to_pixels_that_lie_apart_from_their_header_is_noticed(own):
    header = "ObjectType = Image\nNDims = 2\nDimSize = 128 96\nElementType = MET_UCHAR\nElementDataFile = pixels.raw\n"
    (own / "generated_00.mhd").write_text(header)
    digests = set()
    for value in (b"a", b"b", b"a"):
        (own / "pixels.raw").write_bytes(value * 128 * 96)
        digests.add(load_cases(own / "generated_00.mhd", own / "clicks")[0].digest)
    assert len(digests) == 2


def test_a_faulty_file_is_still_compared_with_the_others(own):
    edit(own / "clicks/generated_01.json", lambda c: (c.update(colour=1), c["objects"][1].update(label="CELL")))
    with pytest.raises(BoxNetError, match=r"unknown key 'colour'\n.*01\.json: object 2: the label 'CELL' differs"):
        check(own / "images", own / "clicks")


def test_a_mask_that_is_stored_the_other_way_round_lands_on_its_voxels(tmp_path):
    voxels, affine = np.zeros((8, 5, 3), "u1"), np.diag([2.0, 2, 2, 1])
    voxels[1:3, 1:4, 1] = 1
    for folder, file in ("images", image := nibabel.Nifti1Image(voxels, affine)), ("masks", image.slicer[::-1]):
        (tmp_path / folder).mkdir()
        file.to_filename(tmp_path / folder / ("a_0000.nii" if folder == "images" else "a.nii"))
    (case,) = load_cases(tmp_path / "images", masks=tmp_path / "masks")
    (shape,) = case.annotation.objects
    assert (case.stem, shape.slice, shape.points[:, 0].min(), shape.points[:, 0].max()) == ("a_0000", 1, 0.5, 2.5)


def test_cellposes_folder_of_images_and_masks(own, capsys):
    expected = [case.annotation for case in load_cases(own / "images", masks=own / "masks")]
    for path in (own / "masks").iterdir():
        path.rename(own / "images" / f"{path.stem}_masks.png")
    assert [case.annotation for case in load_cases(own / "images", masks=own / "images")] == expected
    assert "not annotated" not in capsys.readouterr().err


def test_channels_in_another_order_must_be_chosen_by_name(own):
    for n, path in enumerate(sorted((own / "images").iterdir())):
        path.unlink()
        names = ["DAPI", "Actin"][:: -1 if n == 2 else 1]
        pixels = np.stack([np.full((96, 128), len(name), "u2") for name in names])
        tifffile.imwrite(path.with_suffix(".ome.tif"), pixels, metadata={"axes": "CYX", "Channel": {"Name": names}})
    with pytest.raises(BoxNetError, match=r"02\.ome\.tif: its channels are Actin, DAPI, .*--channels"):
        load_cases(own / "images", own / "clicks")
    dapi, actin = (load_cases(own / "images", own / "clicks", channels=[name]) for name in ("dapi", "actin"))
    assert [np.unique(case.open().read()).tolist() for case in dapi] == [[4]] * 3
    assert dapi[0].digest != actin[0].digest
