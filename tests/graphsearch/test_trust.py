from dataclasses import replace

import numpy as np
import pytest

from boxnet.annotations import fill
from boxnet.graphsearch.prior import Prior
from boxnet.graphsearch.trust import click_misfit, confidence

CENTRE = np.array([60, 45])


def test_confidence_ranks_masks_as_their_true_iou_does(ellipse, staged):
    truth = ellipse(*CENTRE, 40, 25)
    scene, (shape,) = staged(truth)
    prior = Prior(shape, scene)
    rings = [(prior.rings[0] - CENTRE) * scale + CENTRE for scale in (1, 0.9, 0.8, 0.6, 0.3)]
    ious = [(fill([ring], truth.shape) & truth).sum() / truth.sum() for ring in rings]
    trusted = [confidence(prior, [ring]) for ring in rings]
    assert (np.diff(trusted) < 0).all()
    assert trusted == pytest.approx(ious, abs=0.2)


def test_a_mask_off_the_image_has_almost_no_confidence(ellipse, staged):
    scene, (shape,) = staged(ellipse(*CENTRE, 40, 25))
    prior = Prior(shape, scene)
    assert 0 < confidence(prior, [prior.rings[0] + 500]) < 0.05


@pytest.mark.parametrize("odds", [0, 8], ids=["undecided", "object in all of the box"])
def test_confidence_falls_where_the_rough_network_does_not_bear_a_mask_out(ellipse, staged, odds):
    scene, (shape,) = staged(ellipse(*CENTRE, 40, 25, 0.4), kind="tilted-box")
    sure, unsure = Prior(shape, scene), Prior(shape, replace(scene, evidence=np.full_like(scene.evidence, odds)))
    assert confidence(sure, sure.rings) > 0.98 > 0.97 > confidence(unsure, unsure.rings) > 0.8


@pytest.mark.parametrize("sign", [1, -1], ids=["beyond the object", "short of it"])
def test_misfit_grows_with_the_slip_of_one_click(ellipse, staged, sign):
    scene, (shape,) = staged(ellipse(*CENTRE, 30, 20), kind="four")
    rightmost = shape.points[:, :1] == shape.points[:, 0].max()
    slipped = [shape.replace(clicks=(shape.points + rightmost * (sign * slip, 0)).tolist()) for slip in (0, 5, 10)]
    none, some, more = (click_misfit(Prior(each, scene), []) for each in slipped)
    assert none < 0.02 and 0.05 < some < more


def test_where_all_clicks_miss_the_network_is_blamed(ellipse, staged):
    scene, _ = staged(ellipse(*CENTRE, 20, 20))
    (larger,) = staged(ellipse(*CENTRE, 30, 30))[1]
    assert click_misfit(Prior(larger, scene), []) < 0.02
