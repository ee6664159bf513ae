import pytest
import torch
from torch.nn import functional

from boxnet.networks import PerLayer, WeightedLoss


@pytest.fixture
def target():
    """Object, core, weight and class; the right half is unknown."""
    torch.manual_seed(0)
    classes = torch.randint(3, (2, 20, 30)).float()
    weight = (torch.arange(30) < 15).float().expand(2, 20, 30)
    return torch.stack([classes > 0, classes > 0, weight, classes], 1)


def perfect(target):
    return 40 * torch.stack([target[:, 0], target[:, 1], target[:, 3] == 1, target[:, 3] == 2], 1) - 20


def test_a_pixel_of_weight_zero_has_no_effect(target):
    logits = torch.randn(2, 4, 20, 30, requires_grad=True)
    WeightedLoss()(logits, target).backward()
    assert not logits.grad[..., 15:].any()
    assert logits.grad[:, :2, :, :15].all()


def test_right_answers_cost_nothing_and_wrong_classes_do(target):
    assert WeightedLoss()(perfect(target), target) < 1e-3
    assert WeightedLoss()(perfect(target)[:, [0, 1, 3, 2]], target) > 1


def test_without_dice_it_is_the_cross_entropy_of_the_known_pixels(target):
    logits = torch.randn(2, 3, 20, 30)
    plain = functional.binary_cross_entropy_with_logits(logits[:, :2, :, :15], target[:, :2, :, :15])
    assert WeightedLoss(dice=0)(logits, target).item() == pytest.approx(2 * plain.item(), rel=0.01)


def test_a_batch_in_which_nothing_is_known_costs_nothing(target):
    assert WeightedLoss()(torch.randn(2, 4, 20, 30), 0 * target) == 0


def test_each_layer_is_held_to_its_own_targets(target):
    inner = target.flip(0)
    loss, right = PerLayer(loss=WeightedLoss(), layers=[[1, 3], [2]]), perfect(inner)[:, :3]
    assert loss(torch.cat([perfect(target), right], 1), torch.cat([target, inner], 1)) < 1e-3
    assert loss(torch.cat([perfect(target), right.flip(0)], 1), torch.cat([target, inner], 1)) > 1
