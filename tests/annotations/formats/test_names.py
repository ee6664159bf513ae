"""Which image a source means, and what happens when several name the same."""

import PIL.Image
import pytest

from boxnet.annotations import read_clicks
from boxnet.annotations.formats.image_names import ImageNames
from boxnet.errors import BoxNetError
from boxnet.scripts.importing import import_annotations

HASH, OTHER_HASH = "0123456789abcdef" * 2, "f" * 32


@pytest.mark.parametrize(
    ("name", "stems", "expected"),
    [
        ("images/1/0f3a9c1e-scan.png", ["scan"], "scan"),
        ("0f3a9c1e__my%20scan", ["my scan"], "my scan"),
        ("scan.png", ["0f3a9c1e-scan"], "0f3a9c1e-scan"),
        (f"scan_png.rf.{HASH}", ["scan"], "scan"),
        (f"my-scan-v2-1-_jpg.rf.{HASH}.jpg", ["my scan.v2 (1)"], "my scan.v2 (1)"),
        ("ｓｃａｎ.", ["scan"], "scan"),
        ("case_7", ["case_7_0000"], "case_7_0000"),
        ("0f3a9c1e-scan", ["scan", "0f3a9c1e-scan"], "0f3a9c1e-scan"),
        ("20240131-scan", ["scan"], None),
        ("a-1", ["a_1"], None),
        ("scan", ["0f3a9c1e-scan", "1f3a9c1e-scan"], None),
        (f"scan_png.rf.{HASH}", [f"scan_png.rf.{OTHER_HASH}"], None),
    ],
)
def test_names_that_tools_give(name, stems, expected):
    assert ImageNames(stems).match(name) == expected


def coco(left, label="cell", name="1.png"):
    annotations = [{"image_id": 1, "category_id": 1, "bbox": [left, 12, 24, 16]}]
    images, categories = [{"id": 1, "file_name": name}], [{"id": 1, "name": label}]
    return {"images": images, "categories": categories, "annotations": annotations}


@pytest.fixture
def lefts(tmp_path, save):
    """Import a folder of sources for ``folder``/1.png, and give each object's left edge."""

    def run(files, folder="pictures", **options):
        (images := tmp_path / "data" / folder).mkdir(parents=True, exist_ok=True)
        PIL.Image.new("L", (200, 120)).save(images / "1.png")
        for name, content in files.items():
            save(name, content)
        import_annotations([tmp_path / "sources"], images, tmp_path / "clicks", overwrite=True, **options)
        return sorted(shape.points[:, 0].min() + 0.5 for shape in read_clicks(tmp_path / "clicks/1.json").objects)

    return run


def test_each_split_keeps_its_own_image(lefts):
    files = {"instances_train2017.json": coco(10), "instances_val2017.json": coco(70, "cyst")}
    assert (lefts(files, "train2017"), lefts(files, "val/images")) == ([10], [70])
    with pytest.raises(BoxNetError, match="would both be the image '1'"):
        lefts(files)


def test_two_files_that_may_mean_different_images_are_asked_about(lefts):
    files = {"monday.json": coco(10), "tuesday.json": coco(70)}
    with pytest.raises(BoxNetError, match="pass --merge"):
        lefts(files)
    assert lefts(files, merge=True) == [10, 70]


def test_a_file_a_class_and_a_plain_copy_add_up(lefts):
    assert lefts({"cells.json": coco(10), "cells copy.json": coco(10), "cysts.json": coco(70, "cyst")}) == [10, 70]


def test_a_lone_split_serves_any_folder(lefts):
    assert lefts({"instances_val.json": coco(70)}, "train") == [70]


def test_augmented_copies_are_not_laid_on_their_original(lefts):
    with pytest.raises(BoxNetError, match="would both be"):
        lefts({f"1_png.rf.{HASH}.txt": "0 .2 .2 .1 .1", f"1_png.rf.{OTHER_HASH}.txt": "0 .8 .2 .1 .1"})


def test_one_file_that_lists_a_name_twice_is_asked_about(lefts):
    content = coco(10)
    content["images"].append({"id": 2, "file_name": "1.png"})
    with pytest.raises(BoxNetError, match="would both be"):
        lefts({"a.json": content})


@pytest.mark.parametrize("name", ["a (conflicted copy 2024-01-01).json", "a.sync-conflict-20240101-1200-AB.json"])
def test_a_conflict_copy_is_named_and_left_out(lefts, capsys, name):
    assert lefts({"a.json": coco(10), name: coco(70), "conflicts.json": coco(100, "cyst")}) == [10, 100]
    assert f"{name}: is a conflict copy" in capsys.readouterr().out


def test_the_summary_counts_what_was_read_and_names_what_was_not(lefts, capsys):
    box = '<box label="a" xtl="10" ytl="1" xbr="19" ybr="9"/>'
    lefts({"a.xml": f'<annotations><image name="1.png">{box}{box}<tag/><cuboid/></image></annotations>', "b.xlsx": ""})
    printed = capsys.readouterr().out
    assert "Shapes read: 3, skipped: 1\nAmong them: repeats of an object, left out (1)" in printed
    assert "Left out: .xlsx files (1), CVAT tags (1)" in printed


def test_a_name_finds_its_image_in_a_nested_folder():
    assert ImageNames(["B02/site1", "C03/site1"]).match("out/B02/site1") == "B02/site1"
