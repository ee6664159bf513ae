from dataclasses import replace

import numpy as np
import pytest

from boxnet.graphsearch.prior import Prior
from boxnet.graphsearch.trust import confidence


@pytest.mark.parametrize(
    ("odds", "wanted"),
    [
        (0, 1 - 0.15 * 0.25 * 4 / np.pi),  # undecided in all of the box, which is 4 / pi of the ellipse
        (8, 1 - 0.15 * (4 / np.pi - 1)),  # the box's corners look like object too
    ],
)
def test_confidence_falls_where_the_rough_network_does_not_bear_a_mask_out(ellipse, staged, odds, wanted):
    scene, (shape,) = staged(ellipse(60, 45, 40, 25, 0.4), kind="tilted-box")

    def trust(scene):
        prior = Prior(shape, replace(scene, evidence=None))
        prior.scene = scene
        return confidence(prior, prior.rings[0])

    assert trust(scene) > 0.98
    assert trust(replace(scene, evidence=np.full_like(scene.evidence, odds))) == pytest.approx(wanted, abs=0.01)


def test_confidence_falls_as_a_mask_leaves_its_outline(ellipse, staged):
    scene, (shape,) = staged(ellipse(60, 45, 40, 25))
    prior = Prior(shape, scene)
    whole, smaller, tiny = (confidence(prior, (prior.rings[0] - (60, 45)) * k + (60, 45)) for k in (1, 0.9, 0.1))
    assert whole > 0.98 and smaller == pytest.approx(1 - 0.4 * 0.19 - 0.15 * 0.19 / 0.81, abs=0.02) and tiny == 0.01
