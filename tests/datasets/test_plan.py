import nibabel
import numpy as np
import pytest

from boxnet.annotations import Annotation, Shape, write_clicks
from boxnet.datasets.plan import TYPICAL_SIZE
from boxnet.datasets.planning import CROWDED_SIZE, LONE_SIZE, MOST_ZOOM, SMALL_SIZE
from boxnet.datasets.study import Study


def square(left, side=100, **more):
    return Shape(box=[[left, 0], [left + side, 0], [left + side, side], [left, side]], **more)


@pytest.fixture
def plan_of(tmp_path):
    def plan(*shapes, **settings):
        depth = 1 + max(shape.index for shape in shapes)
        (tmp_path / "images").mkdir()
        for stem, objects in (("a", shapes), ("b", ())):
            nibabel.save(
                nibabel.Nifti1Image(np.zeros((3200, 200, depth), np.uint8), np.eye(4)), tmp_path / f"images/{stem}.nii"
            )
            write_clicks(tmp_path / f"clicks/{stem}.json", Annotation(objects=objects))
        return Study(images=tmp_path / "images", clicks=tmp_path / "clicks", **settings).plan

    return plan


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
def test_the_network_sees_crowded_objects_larger_than_lone_ones(plan_of, shapes, seen):
    plan = plan_of(*shapes)
    assert plan.typical == pytest.approx(TYPICAL_SIZE) and plan.typical * plan.zoom == pytest.approx(seen)


def test_small_objects_are_enlarged_for_the_network_alone_and_only_so_far(plan_of):
    plan = plan_of(square(0, 10), square(50, 10))
    assert (plan.scale, plan.zoom) == (1, MOST_ZOOM)


def test_small_objects_among_large_ones_stay_visible(plan_of):
    plan = plan_of(*(square(300 * n, side) for n, side in enumerate([20, 20, 200, 200, 200])))
    assert 20 * plan.scale * plan.zoom == pytest.approx(SMALL_SIZE)


def test_without_rescaling_images_keep_their_size(plan_of):
    plan = plan_of(square(0), square(90), rescale=False)
    assert (plan.scale, plan.zoom) == (1, 1)
