import json

import pytest

from boxnet.errors import BoxNetError
from boxnet.imaging import find_images, open_image, pair, unread_images


def touch(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(b"junk" * 50)


def test_a_folder_as_it_comes(tmp_path):
    images = {"1": "1.dcm", "A b": "A b.JPG", "c.1.2": "c.1.2.Nii.GZ", "d": "d.OME.tif", "é": "e\u0301.png"}
    images |= {"ü1": "ü1.mhd", "ü2": "ü2.nrrd", "ü3": "ü3.svs"}
    touch(tmp_path, *images.values(), ".DS_Store", "._d.png", "Thumbs.db", "notes", "ü1.raw", "d.json", "x.png/y.txt")
    found = find_images(tmp_path)
    assert [(stem, path.name) for stem, path in found.items()] == list(images.items())
    assert find_images(tmp_path / "A b.JPG") == {"A b": tmp_path / "A b.JPG"}
    for path in found.values():
        with pytest.raises(BoxNetError, match=path.name):
            open_image(path)


@pytest.mark.parametrize(
    ("names", "source", "cause"),
    [
        (["a.png", "a.TIF"], "", "same stem"),
        (["é.png", "e\u0301.jpg"], "", "same stem"),
        (["notes.txt", "masks/a.png"], "", "holds no images"),
        (["notes.txt"], "notes.txt", "not an image"),
        (["list.json"], "list.json", "not valid JSON"),
        ([], "absent", "no such file"),
    ],
)
def test_refusals(names, source, cause, tmp_path):
    touch(tmp_path, *names)
    with pytest.raises(BoxNetError, match=cause):
        find_images(tmp_path / source)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_datalist(encoding, tmp_path):
    content = {
        "labels": {"0": "background"},
        "training": [{"image": "./imagesTr/a.nii.gz", "label": "./labelsTr/a.nii.gz"}, {"image": ["imagesTr\\b.png"]}],
        "validation": [{"image": "imagesTr/a.nii.gz"}],
        "test": ["./imagesTs/c.nii.gz"],
    }
    (tmp_path / "dataset.json").write_text(json.dumps(content), encoding=encoding)
    found = [path.relative_to(tmp_path).as_posix() for path in find_images(tmp_path / "dataset.json").values()]
    assert found == ["imagesTr/a.nii.gz", "imagesTr/b.png", "imagesTs/c.nii.gz"]


@pytest.mark.parametrize("content", [3, {}, [1], [{"label": "a.png"}], [{"image": ["a.nii", "b.nii"]}], [[]]])
def test_other_json_is_no_datalist(content, tmp_path):
    (tmp_path / "a.json").write_text(json.dumps(content))
    with pytest.raises(BoxNetError, match=r"a\.json"):
        find_images(tmp_path / "a.json")


def test_all_that_is_not_used_is_named_once_in_few_lines(tmp_path, capsys):
    touch(tmp_path, "a.png", "b.mhd", "b.raw", "Thumbs.db", ".hidden.czi", "notes.txt", "B02/site/1.tif", "docs/a.txt")
    touch(tmp_path, "out/any/a.png", "out/.boxnet-prediction", *(f"B02/{n}.oir" for n in range(100)))
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "B02/up").symlink_to(tmp_path)
    assert list(find_images(tmp_path)) == list(find_images(tmp_path)) == ["B02/site/1", "a", "b"]
    said = capsys.readouterr().err.replace(str(tmp_path), "")
    assert len(said.splitlines()) == 5
    for part in "and 92 more (a format", "out/ (BoxNet", "B02/up/, loop (links", "notes.txt (not", "docs/ (":
        assert part in said
    assert not any(name in said for name in ("Thumbs", "hidden", "raw"))
    unread = " ".join(unread_images(tmp_path, [tmp_path / "out"])).replace(str(tmp_path), "")
    assert [name for name in ("oir", "loop", "notes", "docs", "out/") if name in unread] == ["oir", "loop"]


def test_a_loop_of_links_is_named(tmp_path):
    (tmp_path / "a.png").symlink_to("a.png")
    with pytest.raises(BoxNetError, match="loop"):
        open_image(find_images(tmp_path)["a"])
    with pytest.raises(BoxNetError, match=r"a\.png"):
        find_images(tmp_path / "a.png")


def test_a_name_with_no_folder_pairs_only_with_the_one_image_of_that_name():
    images = ["A/1", "B/1", "A/2", "B/3", "C/4"]
    assert pair(["1", "2_mask", "A/3", "4", "C/4"], images) == {"2_mask": "A/2", "C/4": "C/4"}
