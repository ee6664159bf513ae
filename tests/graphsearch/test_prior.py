import numpy as np
import pytest

from boxnet.annotations import Shape, fill
from boxnet.annotations.simulation import simulate_clicks
from boxnet.graphsearch import Scene
from boxnet.graphsearch.crowd import make_priors
from boxnet.graphsearch.prior import Prior
from boxnet.imaging import Instances


@pytest.mark.parametrize("pixel", [1, 0.25])
@pytest.mark.parametrize(("size", "error"), [(4, 0.2), (8, 0.325), (40, 0.45)])
def test_a_click_slips_less_on_a_tiny_object_however_the_image_is_scaled(pixel, size, error):
    clicks = pixel * (50 + size / 2 * np.array([[-1, 0], [1, 0], [0, -1], [0, 1]]))
    prior = Prior(Shape(label="cell", clicks=clicks.tolist()), Scene(np.zeros((100, 100, 1), np.float32), 48, pixel))
    assert prior.spread_at(clicks) == pytest.approx(error * pixel)


def outline_ious(ids):
    shapes = simulate_clicks(Instances(ids[None].astype(int), np.array([0, 1, 1]), np.ones(3)), ["a"]).objects
    priors = make_priors(shapes, Scene(np.empty((*ids.shape, 0)), 48))
    masks = [fill(prior.rings, ids.shape) for prior in priors]
    return [(mask & (ids == n)).sum() / (mask | (ids == n)).sum() for n, mask in enumerate(masks, 1)]


def test_a_crescent_leaves_its_bay_to_the_neighbour_that_lies_in_it():
    y, x = np.mgrid[:120, :140]
    disc, beside = np.hypot((x - 80) / 33, (y - 60) / 30) < 1, np.hypot((x - 58) / 34, (y - 60) / 38) < 1
    ids = np.where(disc, 1, 2 * beside)
    assert outline_ious(beside & ~disc)[0] < 0.65
    assert min(outline_ious(ids)) > 0.85


def test_objects_that_overlap_each_other_alike_stay_whole():
    shapes = [Shape(clicks=[[x - 20, 30], [x + 20, 30], [x, 10], [x, 50]]) for x in (30, 58)]
    priors = make_priors(shapes, Scene(np.empty((60, 90, 0)), 48))
    assert all(np.array_equal(prior.rings[0], prior.shape.outline()[0]) for prior in priors)
