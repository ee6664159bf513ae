from types import SimpleNamespace

import numpy as np
import pytest

from boxnet.annotations import Annotation
from boxnet.imaging import Instances
from boxnet.scripts.evaluation import pool_clicks, score_clicks

COUNTS = ("found", "missed", "false_detections")


def square(left, top, side=10, **more):
    """The clicks on the square whose first pixel is (left, top)."""
    x, y, r = left + side / 2 - 0.5, top + side / 2 - 0.5, side / 2
    return {"clicks": [[x - 1, y], [x + 1, y], [x - r, y], [x + r, y], [x, y - r], [x, y + r]], **more}


def ring(left, top, right, bottom):
    return [[left - 0.5, top - 0.5], [right - 0.5, top - 0.5], [right - 0.5, bottom - 0.5], [left - 0.5, bottom - 0.5]]


def painted(*corners, depth=1):
    ids = np.zeros((depth, 40, 60), np.uint16)
    for n, (left, top) in enumerate(corners, 1):
        ids[:, top : top + 10, left : left + 10] = n
    return ids


def run(ids, objects, *, classes=None, labels=("object",), spacing=None, slide=False, origin=(0, 0), **annotation):
    size = (10**5, 10**5) if slide else (60, 40)
    image = SimpleNamespace(stem="a", size=size, is_volume=len(ids) > 1, is_slide=slide, spacing=spacing)
    classes = np.array(classes or [0] + [1] * ids.max())
    predicted = Instances(ids, classes, np.ones(len(classes)))
    return pool_clicks({"a": score_clicks(image, Annotation(objects=objects, **annotation), predicted, labels, origin)})


def counts(result):
    return tuple(result[name] for name in COUNTS)


def test_a_mask_that_fits_the_clicks_is_perfect_whatever_its_corners():
    result = run(painted((0, 0), (30, 20)), [square(0, 0), square(30, 20)])
    assert (result["clicks_score"], result["click_distance"], counts(result)) == (1, 0, (2, 0, 0))
    assert result["review"] == []
    assert result["click_distance_mm"] is None


def test_misses_and_false_detections_are_counted_and_placed():
    result = run(painted((5, 5), (45, 25)), [square(5, 5), square(25, 5)])
    assert (result["clicks_score"], counts(result)) == (0.5, (1, 1, 1))
    assert [(e["object"], e["x"], e["y"]) for e in result["review"]] == [(None, 49.5, 29.5), (1, 29.5, 9.5)]


def test_distance_is_to_the_edges_of_pixels():
    result = run(painted((7, 5)), [square(5, 5)], spacing=(0.25, 1, 1))
    assert (result["click_distance"], result["click_distance_mm"], result["clicks_score"]) == (1, 0.25, 0.8)


def test_merged_objects_are_found_at_most_once():
    result = run(painted((5, 5), (6, 5)).clip(max=1), [square(5, 5), square(6, 5)])
    assert counts(result) == (1, 1, 0)


def test_a_hollow_mask_loses_and_a_stray_pixel_hardly_does():
    hollow, stray = painted((5, 5)), painted((5, 5))
    hollow[0, 7:13, 7:13], stray[0, 39, 59] = 0, 1
    assert run(hollow, [square(5, 5)])["clicks_score"] < 0.85
    assert run(stray, [square(5, 5)])["clicks_score"] > 0.99


def test_a_polygon_gives_exact_dice():
    assert run(painted((5, 5)), [{"polygon": ring(5, 5, 15, 11)}])["clicks_score"] == 2 * 60 / 160


@pytest.mark.parametrize(
    ("annotation", "false"),
    [({}, 2), ({"complete": False}, 0), ({"slide": True}, 0), ({"regions": [{"polygon": ring(40, 0, 60, 40)}]}, 1)],
)
def test_unknown_areas_hold_no_false_detections(annotation, false):
    result = run(painted((5, 5), (15, 5), (45, 25)), [square(5, 5)], **annotation)
    assert counts(result) == (1, 0, false)
    assert (result["clicks_score"] == 1) == (false == 0)


def test_accepted_predictions_are_never_truth():
    accepted = [{"polygon": ring(x, 5, x + 10, 15), "source": "model"} for x in (5, 25)]
    result = run(painted((5, 5)), [*accepted, square(45, 25)])
    assert (result["clicks_score"], counts(result)) == (0, (0, 1, 0))


def test_a_volume_is_judged_on_its_annotated_slices_piece_by_piece():
    ids = painted((5, 5), (25, 5), depth=4).clip(max=1)
    assert counts(run(ids, [square(5, 5, slice=1), square(25, 5, slice=1)])) == (2, 0, 0)
    assert counts(run(ids, [square(5, 5, slice=1)], slices=[1, 3])) == (1, 0, 3)
    grouped = run(ids, [square(x, 5, slice=1, group="g") for x in (5, 25)])
    assert (grouped["clicks_score"], counts(grouped), grouped["click_distance"]) == (1, (1, 0, 0), None)


def test_classes_are_scored_apart():
    objects = [square(5, 5, label="a"), square(25, 5, label="b")]
    result = run(painted((5, 5), (25, 5)), objects, classes=[0, 1, 1], labels=["a", "b"])
    assert (result["found"], result["wrong_class"]) == (2, 1)
    assert {label: counts(own) for label, own in result["per_class"].items()} == {"a": (1, 0, 1), "b": (0, 1, 0)}


def test_a_window_of_a_slide_leaves_out_what_it_cuts():
    objects = [square(1005, 2005), square(1055, 2020), square(5000, 5000)]
    result = run(painted((5, 5), (55, 20), (30, 25)), objects, slide=True, origin=(1000, 2000), complete=True)
    assert (counts(result), result["click_distance"]) == ((1, 0, 1), 0)
    assert (result["review"][0]["x"], result["review"][0]["y"]) == (1034.5, 2029.5)


def test_nothing_clicked_and_nothing_predicted():
    assert run(painted(), [])["clicks_score"] is None
