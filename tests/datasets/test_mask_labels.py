import json

import numpy as np
import PIL.Image
import pytest

from boxnet.datasets.cases import class_numbers, load_cases
from boxnet.errors import BoxNetError


@pytest.fixture
def study(tmp_path):
    """Image a has a mask with two values, b has clicks, and c has nothing."""

    def make(labels, values=(1, 2), legend=None, clicked=("b",)):
        folders = [tmp_path / name for name in ("images", "clicks", "masks")]
        for folder in folders:
            folder.mkdir()
        for stem in "abc":
            PIL.Image.new("L", (40, 30), 9).save(tmp_path / "images" / f"{stem}.png")
        mask = np.zeros((30, 40), np.uint8)
        mask[2:8, 2:8], mask[20:28, 20:30] = values
        PIL.Image.fromarray(mask).save(tmp_path / "masks/a.png")
        if legend:
            (tmp_path / "masks/labels.json").write_text(json.dumps(legend))
        objects = [{"label": label, "clicks": [[10, 9], [10, 15], [7, 12], [13, 12]]} for label in labels]
        for stem in clicked:
            (tmp_path / "clicks" / f"{stem}.json").write_text(json.dumps({"objects": objects}))
        return folders

    return make


def labels_of(case):
    return [shape.label for shape in case.annotation.objects]


def test_ids_take_the_one_clicked_label_and_the_rest_is_unlabelled(study):
    images, clicks, masks = study(["cell"])
    for folder in clicks, masks:
        folder.copy(folder.with_name("old")).move_into(folder)
    cases = load_cases(images, clicks, masks=masks)
    assert {case.stem: labels_of(case) for case in cases} == {"a": ["cell", "cell"], "b": ["cell"]}
    assert [case.annotation.objects[0].kind for case in cases] == ["polygon", "clicks"]


@pytest.mark.parametrize(
    ("labels", "values", "legend", "kind", "numbers"),
    [
        (["liver", "kidney"], (1, 2), None, "classes", {1: "kidney", 2: "liver"}),
        (["liver", "kidney"], (1, 4), {1: "Liver", 4: "kidney"}, None, {1: "liver", 4: "kidney"}),
        (["liver"], (1, 2), {1: "cyst", 2: "liver"}, None, {1: "cyst", 2: "liver"}),
        (["liver"], (3, 3), None, "classes", {3: "liver"}),
        (["class_002"], (1, 2), None, "classes", {1: "class_001", 2: "class_002"}),
    ],
)
def test_classes_meet_labels_and_keep_their_numbers(study, labels, values, legend, kind, numbers):
    images, clicks, masks = study(labels, values, legend)
    cases = load_cases(images, clicks, masks=masks, mask_kind=kind)
    assert class_numbers(cases) == numbers
    assert labels_of(cases[0]) == [numbers[value] for value in values]


@pytest.mark.parametrize(
    ("labels", "kind", "advice"), [(["x", "y"], None, "--mask-kind classes"), (["x"], "classes", "labels.json")]
)
def test_a_class_that_could_be_any_label_is_refused(study, labels, kind, advice):
    images, clicks, masks = study(labels)
    with pytest.raises(BoxNetError, match=advice):
        load_cases(images, clicks, masks=masks, mask_kind=kind)


def test_clicks_add_to_a_mask_only_the_classes_that_masks_lack(study):
    images, clicks, masks = study(["cyst", "liver"], legend={1: "liver", 2: "spleen"}, clicked="ab")
    both = load_cases(images, clicks, masks=masks)[0]
    kinds = [(shape.label, shape.kind) for shape in both.annotation.objects]
    assert kinds == [("liver", "polygon"), ("spleen", "polygon"), ("cyst", "clicks")]
