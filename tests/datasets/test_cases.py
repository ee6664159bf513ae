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
    edit(clicks[1], lambda c: c.update(version=2))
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


def test_a_mask_that_is_stored_the_other_way_round_is_refused(tmp_path):
    for folder, x in ("images", 1), ("masks", -1):
        (tmp_path / folder).mkdir()
        nibabel.save(nibabel.Nifti1Image(np.ones((4, 5, 3), "u1"), np.diag([x, 1, 1, 1])), tmp_path / folder / "a.nii")
    with pytest.raises(BoxNetError, match=r"a\.nii: its axes point to LAS"):
        load_cases(tmp_path / "images", masks=tmp_path / "masks")
