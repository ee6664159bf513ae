from dataclasses import replace

import numpy as np
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

from boxnet.annotations import Annotation, Shape, fill
from boxnet.graphsearch import GradientCost, GraphSearch, LearnedCost, paint

# Centre, half-axes, angle and lumps. Many are cut by the picture's edge.
OBJECTS = st.tuples(*(st.floats(*span) for span in [(0, 129), (0, 89), (1.5, 40), (1.5, 25), (0, 3.2), (0, 0.3)]))


def masks(search, scene, shapes):
    return paint(search(scene, shapes), Annotation(objects=shapes).instance_ids(), scene.image.shape[:2])


def iou(a, b):
    return (a & b).sum() / (a | b).sum()


@given(OBJECTS, st.sampled_from([0.5, 1.0, 2.0]), st.sampled_from(["six", "four"]), st.booleans(), st.booleans())
def test_a_boundary_meets_its_extreme_points_and_stays_in_its_box(
    search, ellipse, staged, where, tolerance, kind, noise, misled
):
    scene, shapes = staged(ellipse(*where), kind=kind, noise=noise)
    if misled:
        scene = replace(scene, image=np.roll(scene.image, 5, 1), evidence=np.roll(scene.evidence, 5, 1))
    for shape, boundary in zip(shapes, replace(search, tolerance=tolerance)(scene, shapes), strict=True):
        (ring,) = boundary.rings
        assert shapely.distance(shapely.LinearRing(ring), shapely.points(shape.points[-4:])).max() <= tolerance + 1e-3
        assert shape.tilted_box.excess(ring).max() <= tolerance + 1e-3
        assert boundary.refined and 0 < boundary.confidence < 1


@given(OBJECTS, st.permutations(range(2, 6)))
def test_the_order_of_extreme_points_does_not_matter(ellipse, staged, where, order):
    scene, shapes = staged(ellipse(*where), noise=True)
    shuffled = [shape.replace(clicks=shape.points[[0, 1, *order]].tolist()) for shape in shapes]
    search = GraphSearch(cost=LearnedCost())
    assert np.array_equal(masks(search, scene, shapes), masks(search, scene, shuffled))


@given(st.lists(OBJECTS, min_size=2, max_size=4), st.sampled_from(["six", "box"]))
def test_every_object_of_a_crowd_gets_a_mask_in_its_own_box(ellipse, staged, crowd, kind):
    truth = np.zeros((90, 130), int)
    for number, where in enumerate(crowd, 1):
        truth[ellipse(*where)] = number
    scene, shapes = staged(truth, kind=kind, noise=True)
    found, ids = masks(GraphSearch(cost=LearnedCost()), scene, shapes), Annotation(objects=shapes).instance_ids()
    assert set(np.unique(found)) - {0} == set(ids)
    for number in set(ids):
        pixels = np.argwhere(found == number)[:, ::-1]
        excess = [shape.tilted_box.excess(pixels) for shape, own in zip(shapes, ids, strict=True) if own == number]
        assert np.min(excess, 0).max() <= 1.5


@pytest.mark.parametrize("kind", ["six", "four", "box", "tilted-box"])
def test_the_search_does_better_than_the_outline(search, ellipse, staged, kind):
    truth = ellipse(60, 45, 34, 22, 0.5, lumps=0.2)
    scene, shapes = staged(truth, kind=kind)
    assert iou(masks(search, scene, shapes) == 1, truth) > max(iou(fill(shapes[0].outline(), truth.shape), truth), 0.88)


def test_touching_objects_are_parted_where_they_meet(search, ellipse, staged):
    truth = np.where(ellipse(42, 45, 25, 20) & (np.arange(130) < 64), 1, 2 * ellipse(85, 45, 25, 20))
    found = masks(search, *staged(truth))
    assert min(iou(found == n, truth == n) for n in (1, 2)) > 0.88


@pytest.mark.parametrize("side", [1, 2, 3, 5])
def test_a_tiny_object_beside_a_large_one_keeps_its_size(search, ellipse, staged, side):
    truth = ellipse(40, 45, 30, 25).astype(int)
    truth[20 : 20 + side, 100 : 100 + side] = 2
    assert iou(masks(search, *staged(truth)) == 2, truth == 2) >= 0.5


@pytest.mark.parametrize(
    ("cost", "left"), [(LearnedCost(), 1), (LearnedCost(region_weight=3), 0.3), (GradientCost(), 0.3)]
)
def test_a_concave_object_gets_a_mask_and_a_trusted_network_opens_its_bay(ellipse, staged, cost, left):
    whole, bay = ellipse(65, 45, 40, 30), ellipse(65, 18, 14, 20)
    found = masks(GraphSearch(cost=cost), *staged(whole & ~bay)) == 1
    assert iou(found, whole & ~bay) > 0.8
    assert found[whole & bay].mean() < left


@pytest.mark.parametrize("centre", [(2, 45), (127, 86), (65, 0)])
def test_an_object_cut_by_the_edge_reaches_the_edge(ellipse, staged, centre):
    truth, rim = ellipse(*centre, 34, 24, 0.4), ~np.pad(np.ones((88, 128), bool), 1)
    found = masks(GraphSearch(cost=LearnedCost()), *staged(truth)) == 1
    assert iou(found, truth) > 0.9
    assert found[truth & rim].mean() > 0.7


def test_an_object_that_fills_the_picture_gets_nearly_all_of_it(search, staged):
    assert masks(search, *staged(np.ones((30, 44)))).mean() > 0.7


def test_a_large_object_among_specks_gets_its_mask(search, ellipse, staged):
    truth = ellipse(60, 45, 45, 35)
    scene, shapes = staged(truth)
    assert iou(masks(search, replace(scene, typical=2.0), shapes) == 1, truth) > 0.9


def test_an_object_clicked_twice_is_covered_once_and_both_ids_exist(search, ellipse, staged):
    truth = ellipse(60, 45, 30, 20, 1)
    scene, shapes = staged(truth)
    found = masks(search, scene, shapes * 2)
    assert set(np.unique(found)) == {0, 1, 2}
    assert iou(found > 0, truth) > 0.9


def test_an_object_inside_another_keeps_its_pixels(search, ellipse, staged):
    outer, inner = ellipse(65, 45, 45, 35), ellipse(85, 45, 10, 8)
    scene, shapes = staged(outer)
    found = masks(search, scene, shapes + staged(inner)[1])
    assert iou(found > 0, outer) > 0.9
    assert iou(found == 2, inner) > 0.7


def test_the_parts_of_a_group_make_one_object(ellipse, staged):
    parts = ellipse(55, 65, 40, 11), ellipse(85, 42, 11, 34)
    scene, _ = staged(parts[0] | parts[1])
    shapes = [staged(part)[1][0].replace(group="L") for part in parts]
    found = masks(GraphSearch(cost=LearnedCost()), scene, shapes)
    assert found.max() == 1
    assert iou(found == 1, parts[0] | parts[1]) > 0.88


def test_a_polygon_is_exact_with_its_hole_and_no_neighbour_enters_it(search, ellipse, staged):
    ring = ellipse(45, 45, 30, 25, lumps=0.2) & ~ellipse(40, 45, 8, 6)
    scene, clicked = staged(ellipse(85, 45, 25, 20))
    shapes = clicked + staged(ring, kind="polygon")[1]
    assert np.array_equal(masks(search, scene, shapes) == 2, ring)
    assert [boundary.exact for boundary in search(scene, shapes)] == [False, True]


def test_a_box_that_no_rough_mask_matches_is_refined_only_if_asked(ellipse, staged):
    scene, _ = staged(ellipse(25, 25, 15, 10))
    shapes = staged(ellipse(90, 60, 20, 14))[1]
    (left,) = GraphSearch(cost=GradientCost(), refine_unmatched=False)(scene, shapes)
    assert not left.refined and left.confidence == 0
    assert np.array_equal(left.rings[0], shapes[0].outline()[0])
    assert GraphSearch(cost=GradientCost())(scene, shapes)[0].refined


def test_a_blank_picture_with_no_evidence_gives_about_the_outline(ellipse, staged):
    truth = ellipse(60, 45, 30, 20, 1)
    scene, shapes = staged(truth)
    blank = replace(scene, image=0 * scene.image, evidence=None)
    assert iou(masks(GraphSearch(cost=LearnedCost()), blank, shapes) == 1, truth) > 0.9


def test_any_cost_plugs_in(ellipse, staged):
    class Circle(GradientCost):
        def __call__(self, prior, columns):
            return 3 * np.abs(np.linalg.norm(columns.nodes - (60, 45), axis=-1) - 20)

    scene, _ = staged(ellipse(60, 45, 24, 24))
    box = Shape(box=[[36, 21], [84, 21], [84, 69], [36, 69]])
    assert iou(masks(GraphSearch(cost=Circle()), scene, [box]) == 1, ellipse(60, 45, 20, 20)) > 0.95


def test_only_the_wanted_objects_are_searched_and_none_is_fine(search, ellipse, staged):
    scene, shapes = staged(ellipse(25, 25, 15, 10) + 2 * ellipse(90, 60, 20, 14))
    (alone,) = search(scene, shapes, only=[1])
    assert np.array_equal(alone.rings[0], search(scene, shapes)[1].rings[0])
    assert search(scene, []) == []


def test_a_wrong_click_has_the_larger_misfit(ellipse, staged):
    scene, (right,) = staged(ellipse(60, 45, 30, 20))
    clicks = right.points
    clicks[clicks[:, 0].argmax(), 0] += 15
    search = GraphSearch(cost=LearnedCost())
    (good,), (bad,) = search(scene, [right]), search(scene, [right.replace(clicks=clicks.tolist())])
    assert bad.misfit > 0.15 > 0.03 > good.misfit


@pytest.mark.parametrize("setting", [{"min_iou": 1.5}, {"tolerance": -1}, {"max_step": -1}, {"stiffness": -1}])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(ValueError, match=next(iter(setting))):
        GraphSearch(cost=GradientCost(), **setting)
