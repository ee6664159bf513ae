import numpy as np
import pytest

from boxnet.annotations import Shape
from boxnet.graphsearch import Scene
from boxnet.graphsearch.prior import Prior


@pytest.mark.parametrize("pixel", [1, 0.25])
@pytest.mark.parametrize(("size", "error"), [(4, 0.2), (8, 0.325), (40, 0.45)])
def test_a_click_slips_less_on_a_tiny_object_however_the_image_is_scaled(pixel, size, error):
    clicks = pixel * (50 + size / 2 * np.array([[-1, 0], [1, 0], [0, -1], [0, 1]]))
    prior = Prior(Shape(label="cell", clicks=clicks.tolist()), Scene(np.zeros((100, 100, 1), np.float32), 48, pixel))
    assert prior.spread(prior.gaps(clicks)) == pytest.approx(error * pixel)
