import shutil

import numpy as np
import PIL.Image
import pytest
import tifffile
import torch

from boxnet.errors import BoxNetError
from boxnet.folder import write_record
from boxnet.outputs.results import Results
from boxnet.scripts import Model, cli, predict


@pytest.fixture
def segmented(monkeypatch):
    """The stems that have gone through a model."""
    stems, segment = [], Model.segment
    monkeypatch.setattr(Model, "segment", lambda model, image: (stems.append(image.stem), segment(model, image))[1])
    return stems


def test_a_bad_image_costs_no_other_its_masks_and_the_exit_status_says_so(trained, own, tmp_path, capsys):
    images, out = own / "images", tmp_path / "out"
    (images / "cut.png").write_bytes((images / "generated_00.png").read_bytes()[:300])
    tifffile.imwrite(images / "dual.tif", np.ones((2, 30, 40), "u2"), imagej=True, metadata={"axes": "CYX"})
    assert cli.main(["predict", str(trained), str(images), "--out", str(out)]) == 1
    count, cut, dual = capsys.readouterr().err.splitlines()[-3:]
    assert "3 of 5 images" in count and "cut.png: cannot be read" in cut
    assert dual.endswith(
        "dual.tif: has 2 channels, but the model takes a grey or a colour picture; choose with --channels"
    )
    assert sorted(path.stem for path in (out / "masks").iterdir()) == [f"generated_0{n}" for n in range(3)]
    assert "generated_02" in (out / "objects.csv").read_text()


def test_only_new_changed_or_missing_results_are_made_again(trained, own, tmp_path, segmented, contents):
    images, out = own / "images", tmp_path / "out"
    predict(trained, images, out=out)
    shutil.copy(images / "generated_00.png", images / "new.png")
    shutil.copy(images / "generated_00.png", images / "generated_01.png")
    (out / "classes/generated_02.png").unlink()
    segmented.clear()
    predict(trained, images, out=out)
    assert sorted(segmented) == ["generated_01", "generated_02", "new"]
    assert contents(out) == contents(predict(trained, images, out=tmp_path / "fresh").parent)


def test_an_image_that_has_become_unreadable_keeps_no_stale_mask(trained, own, tmp_path):
    masks = predict(trained, own / "images", out=tmp_path / "out")
    (own / "images/generated_01.png").write_text("gone")
    with pytest.raises(BoxNetError, match="generated_01"):
        predict(trained, own / "images", out=tmp_path / "out")
    assert not (masks / "generated_01.png").exists()
    assert "generated_01" not in (tmp_path / "out/objects.csv").read_text()


def test_a_refused_export_loses_no_mask(trained, own, tmp_path):
    with pytest.raises(BoxNetError, match=r"generated_02\.png: is not DICOM"):
        predict(trained, own / "images", out=tmp_path / "out", export=["dicom-seg", "geojson"])
    assert [len(list(tmp_path.glob(f"out/{name}/*"))) for name in ("masks", "geojson")] == [3, 3]


def test_another_plate_with_the_same_names_is_refused_but_a_moved_one_is_not(
    trained, own, tmp_path, contents, segmented
):
    before = contents(predict(trained, own / "images", out=tmp_path / "out").parent)
    (tmp_path / "b").mkdir()
    shutil.copy(own / "images/generated_01.png", tmp_path / "b/generated_00.png")
    with pytest.raises(BoxNetError, match=r"holds the masks of .*images.generated_00\.png"):
        predict(trained, tmp_path / "b", out=tmp_path / "out")
    assert contents(tmp_path / "out") == before
    moved = (own / "images").rename(own / "moved")
    predict(trained, moved, out=tmp_path / "out")
    predict(trained, moved / "generated_00.png", out=tmp_path / "out")
    assert len(segmented) == 3 and len(list(tmp_path.glob("out/masks/*"))) == 3


def test_predictions_of_format_1_stay_and_are_not_taken_for_another_images(trained, own, tmp_path, contents):
    image, out = own / "images/generated_00.png", tmp_path / "out"
    before = contents(predict(trained, image, out=out))
    receipt = Results(out, ()).receipt(image.stem)
    write_record(out / ".receipts/generated_00.json", {"made_from": receipt["made_from"], "files": [*receipt["files"]]})
    other = shutil.copy(own / "images/generated_01.png", tmp_path / image.name)
    with pytest.raises(BoxNetError, match="masks of another generated_00"):
        predict(trained, other, out=out)
    assert contents(predict(trained, image, out=out)) == before


def test_images_that_are_gone_leave_the_table_and_their_masks_are_kept(trained, own, tmp_path, contents):
    images, out = own / "images", tmp_path / "out"
    before = contents(predict(trained, images, out=out))
    (images / "generated_00.png").rename(images / "renamed.png")
    (images / "generated_01.png").unlink()
    assert list(contents(predict(trained, images, out=out))) == ["generated_02.png", "renamed.png"]
    assert {line.split('"')[1] for line in (out / "objects.csv").read_text().splitlines()[1:]} == {
        "generated_02",
        "renamed",
    }
    assert contents(out / "kept/1/masks").items() == before.items() - contents(out / "masks").items()


def test_masks_of_another_release_are_made_again(trained, own, tmp_path, segmented, monkeypatch):
    predict(trained, own / "images", out=tmp_path / "out")
    monkeypatch.setattr(Model, "fingerprint", "of another release")
    predict(trained, own / "images", out=tmp_path / "out")
    assert len(segmented) == 6


def test_a_long_name_gets_its_mask_and_a_loop_of_links_costs_only_itself(trained, own, tmp_path):
    images, name = own / "images", "a" * 251 + ".png"
    (images / "generated_00.png").rename(images / name)
    (images / "b.png").symlink_to("b.png")
    with pytest.raises(BoxNetError, match=r"^.*b\.png: .*$"):
        predict(trained, images, out=tmp_path / "out")
    assert (tmp_path / "out/masks" / name).exists() and len(list(tmp_path.glob("out/masks/*"))) == 3
    assert name[:-4] in (tmp_path / "out/objects.csv").read_text()
    with pytest.raises(BoxNetError, match=r"b\.png: is a link"):
        predict(trained, images / name, out=images / "b.png/out")


def test_another_model_replaces_all_masks_or_none(trained, own, fit_own, tmp_path, segmented):
    other, out = fit_own(), tmp_path / "out"
    predict(trained, own / "images", out=out)
    with pytest.raises(BoxNetError, match="another model's masks"):
        predict(other, own / "images/generated_00.png", out=out)
    segmented.clear()
    predict(other, own / "images", out=out)
    assert len(segmented) == 3


@pytest.mark.parametrize("size", [(1, 1), (300, 2)])
def test_a_blank_image_of_any_size_gets_a_mask_of_that_size(trained, tmp_path, size):
    PIL.Image.new("L", size, 255).save(tmp_path / "a.png")
    assert PIL.Image.open(predict(trained, tmp_path / "a.png", out=tmp_path / "out") / "a.png").size == size


def no_gpu_memory():
    raise torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB")


@pytest.mark.parametrize(
    ("fail", "cause"),
    [
        (lambda: np.ones(2**58), "too large for the free memory"),
        (lambda: torch.ones(2**58), "too large for the free memory"),
        (no_gpu_memory, "too large for the free memory"),
        (lambda: [][0], r"failed \(IndexError: .*\)"),
    ],
)
def test_a_failure_on_one_image_costs_no_other_its_masks(trained, own, tmp_path, monkeypatch, fail, cause):
    segment = Model.segment
    monkeypatch.setattr(Model, "segment", lambda m, image: fail() if "00" in image.stem else segment(m, image))
    with pytest.raises(BoxNetError, match=rf"^.*generated_00\.png: {cause}$"):
        predict(trained, own / "images", out=tmp_path / "out")
    assert len(list(tmp_path.glob("out/masks/*"))) == 2


def test_an_output_folder_among_the_images_is_not_taken_for_an_image(trained, own):
    for _ in range(2):
        masks = predict(trained, own / "images", out=own / "images/predicted")
    assert len(list(masks.iterdir())) == 3
