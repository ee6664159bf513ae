from pathlib import Path

import pytest

from boxnet.annotations import Annotation, Shape
from boxnet.datasets.cases import Case
from boxnet.datasets.plan import CROWDED_SIZE, LONE_SIZE, MOST_ZOOM, SMALL_SIZE, TYPICAL_SIZE, Plan


def square(left, side=100, **more):
    return Shape(box=[[left, 0], [left + side, 0], [left + side, side], [left, side]], **more)


def plan_of(*shapes, **settings):
    depth = 1 + max(shape.slice or 0 for shape in shapes)
    cases = [
        Case("a", Path("a"), Annotation(objects=objects), "", 1, depth, None, None, None) for objects in (shapes, ())
    ]
    return Plan.derive(cases, **settings)


@pytest.mark.parametrize(
    ("shapes", "seen"),
    [
        ([square(0), square(200)], LONE_SIZE),
        ([square(0), square(90)], CROWDED_SIZE),
        ([square(0), square(90), *(square(200 * n) for n in range(2, 16))], (LONE_SIZE + CROWDED_SIZE) / 2),
        ([square(0, group=1), square(90, group=1)], LONE_SIZE),
        ([square(0, slice=0), square(0, slice=1)], LONE_SIZE),
        ([square(0, slice=1), square(90, slice=1)], CROWDED_SIZE),
    ],
)
def test_the_network_sees_crowded_objects_larger_than_lone_ones(shapes, seen):
    plan = plan_of(*shapes)
    assert plan.typical == pytest.approx(TYPICAL_SIZE) and plan.typical * plan.zoom == pytest.approx(seen)


def test_small_objects_are_enlarged_for_the_network_alone_and_only_so_far():
    plan = plan_of(square(0, 10), square(50, 10))
    assert (plan.scale, plan.zoom) == (1, MOST_ZOOM)


def test_small_objects_among_large_ones_stay_visible():
    plan = plan_of(*(square(300 * n, side) for n, side in enumerate([20, 20, 200, 200, 200])))
    assert 20 * plan.scale * plan.zoom == pytest.approx(SMALL_SIZE)


def test_without_rescaling_images_keep_their_size():
    plan = plan_of(square(0), square(90), rescale=False)
    assert (plan.scale, plan.zoom) == (1, 1)
