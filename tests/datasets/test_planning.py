"""What follows from several classes: their layers, their sides, their sizes and their numbers."""

import numpy as np
import PIL.Image
import pytest

from boxnet.annotations import Annotation, Shape, write_clicks
from boxnet.datasets.samplers import Crops, Source, pack
from boxnet.datasets.study import Study


@pytest.fixture
def plan_of(tmp_path):
    """From a function that lists one image's discs as (label, x, y, radius) to the plan of twelve such images."""

    def plan(discs, **settings):
        random = np.random.default_rng(0)
        (tmp_path / "images").mkdir(exist_ok=True)
        for number in range(12):
            PIL.Image.fromarray(np.zeros((200, 200), np.uint8)).save(tmp_path / f"images/{number}.png")
            shapes = [
                Shape(label=label, clicks=[(x - r, y), (x + r, y), (x, y - r), (x, y + r)])
                for label, x, y, r in discs(random)
            ]
            write_clicks(tmp_path / f"clicks/{number}.json", Annotation(objects=shapes))
        return Study(images=tmp_path / "images", clicks=tmp_path / "clicks", **settings).plan

    return plan


def anywhere(random):
    return random.uniform(30, 170, 2).tolist()


def test_a_class_within_another_gets_a_layer_above_it(plan_of):
    plan = plan_of(lambda _: [("a dot", 100, 100, 8), ("cell", 100, 100, 50), ("nucleus", 100, 100, 45)])
    assert plan.layers == [[2], [3], [1]] and plan.out_channels == 9 and plan.mirror


def test_classes_that_lie_anywhere_share_a_layer_and_may_be_mirrored(plan_of):
    plan = plan_of(lambda random: [("a", *anywhere(random), 12), ("b", *anywhere(random), 11)])
    assert (plan.layers, plan.mirror, plan.upright) == ([[1, 2]], True, False)


@pytest.mark.parametrize(
    ("discs", "mirror", "upright"),
    [
        ([("left", 50, 90, 15), ("right", 150, 90, 14)], False, True),
        ([("left", 90, 50, 15), ("right", 90, 150, 14)], False, True),
        ([("left ventricle", 100, 100, 20), ("right ventricle", 65, 100, 15)], False, False),
        ([("left kidney", 150, 100, 15)], False, False),
        ([("lesion under the probe", 100, 40, 15)], True, False),
    ],
)
def test_classes_with_sides_are_not_mirrored(plan_of, discs, mirror, upright):
    plan = plan_of(lambda _: discs)
    assert (plan.mirror, plan.upright) == (mirror, upright)
    ramp = np.mgrid[:200, :200][::-1].transpose(1, 2, 0).astype(np.float32)
    crops, source = Crops(plan=plan, patch=32, batch=64), Source(np.array([[100.0, 100]]), ["a"], np.eye(2), [False])
    crops.prepare([ramp], [pack(*np.ones((3, 200, 200)))], {0: source})
    images, targets = crops[0]
    whole = images[targets[:, 0].flatten(1).min(1).values > 0]
    steps = np.stack([whole[:, :, 16, 17] - whole[:, :, 16, 16], whole[:, :, 17, 16] - whole[:, :, 16, 16]], -1)
    assert (np.linalg.det(steps) < 0).any() == mirror and (steps[:, 0, 0] > 0).all() == upright


def test_a_rare_small_class_is_not_taken_for_specks(plan_of):
    plan = plan_of(lambda random: [("large", *anywhere(random), 22) for _ in range(24)] + [("small", 100, 100, 12)])
    assert plan.min_area < 0.6 * np.pi * (12 * plan.scale) ** 2


@pytest.mark.parametrize(
    ("names", "earlier", "labels"),
    [
        (["b", "a"], [], ["a", "b"]),
        (["class_001", "class_002", "class_004"], [], ["class_001", "class_002", "", "class_004"]),
        (["a", "b", "c"], ["b", "c"], ["b", "c", "a"]),
        (["a", "c"], ["b", "c"], ["", "c", "a"]),
        (["c", "d"], ["c", "b"], ["c", "", "d"]),
        (["gland"], ["object"], ["gland"]),
        (["class_002", "x"], [], ["", "class_002", "x"]),
    ],
)
def test_class_numbers_stay(plan_of, names, earlier, labels):
    plan = plan_of(lambda random: [(name, *anywhere(random), 10) for name in names], classes=earlier)
    assert plan.labels == labels and plan.out_channels == 2 + len(names)
