import copy
from functools import partial

import pytest
import torch
from ignite.engine import Events
from monai.networks.nets import BasicUNet
from torch import nn

from boxnet.errors import BoxNetError
from boxnet.networks import BoundaryNet, ResidualUNet, Trainer
from boxnet.networks.trainer import EPOCH_LENGTH


class Doubling(torch.utils.data.Dataset):
    def __getitem__(self, number):
        inputs = torch.randn(4, 1, 6, 6, generator=torch.Generator().manual_seed(number))
        return inputs, 2 * inputs


def trainer(steps=2 * EPOCH_LENGTH + 5, rate=0.05, network=None, **settings):
    if network is None:
        torch.manual_seed(0)
        network = nn.Sequential(nn.Conv2d(1, 8, 1), nn.BatchNorm2d(8), nn.Dropout(0.05), nn.Conv2d(8, 1, 1))
    usual = {"loss_function": nn.MSELoss(), "schedule": lambda done: 1 - done, "dataset": Doubling(), "device": "cpu"}
    optimizer = torch.optim.AdamW(network.parameters(), rate)
    made = Trainer(network=network, optimizer=optimizer, **usual | settings)
    made.reset(steps)
    return made


def weights(finished):
    finished.run()
    return torch.cat([value.flatten() for value in finished.network.state_dict().values()])


def test_it_learns_and_keeps_a_curve_to_the_last_step():
    weights(finished := trainer())
    steps, losses = zip(*finished.curve, strict=True)
    assert steps == (EPOCH_LENGTH, 2 * EPOCH_LENGTH, 2 * EPOCH_LENGTH + 5)
    assert losses[-1] < 0.2


def test_the_seed_decides_the_result():
    assert torch.equal(weights(trainer(5)), weights(trainer(5)))
    assert not torch.equal(weights(trainer(5)), weights(trainer(5, seed=1)))


@pytest.mark.parametrize("kind", [partial(ResidualUNet, out_channels=1), BoundaryNet])
def test_the_seed_decides_the_first_weights_of_our_networks(kind):
    first, again, other = (next(trainer(network=kind(in_channels=1), seed=n).network.parameters()) for n in (3, 3, 4))
    assert torch.equal(first, again) and not torch.equal(first, other)


def test_a_pretrained_network_keeps_its_weights():
    network = BasicUNet(2, 1, 1, features=(2,) * 6)
    pretrained = {name: torch.full_like(value, 0.25) for name, value in network.state_dict().items()}
    network.load_state_dict(pretrained)
    torch.testing.assert_close(trainer(network=network).network.state_dict(), pretrained, rtol=0, atol=0)


@pytest.mark.parametrize("steps", [2 * EPOCH_LENGTH + 5, EPOCH_LENGTH])
@pytest.mark.parametrize("other_default", [None, 7, 900])
def test_a_restored_run_ends_exactly_as_an_unbroken_one(steps, other_default):
    unbroken, resumed, saved = trainer(steps), trainer(other_default or steps), []
    unbroken.add_event_handler(
        Events.ITERATION_COMPLETED(once=EPOCH_LENGTH), lambda: saved.append(copy.deepcopy(unbroken.checkpoint()))
    )
    expected = weights(unbroken)
    resumed.restore(saved[0])
    assert torch.equal(weights(resumed), expected)
    assert resumed.curve == unbroken.curve


def test_a_loss_that_is_not_finite_stops_the_run_soon():
    broken = trainer(1000, loss_function=lambda logits, _: logits.sum() * torch.inf)
    with pytest.raises(BoxNetError, match=f"step {EPOCH_LENGTH}: the loss is not finite"):
        broken.run()


def test_weights_that_the_last_step_ruins_are_not_taken_for_trained():
    with pytest.raises(BoxNetError, match="not finite"):
        trainer(1, rate=torch.inf).run()


def test_a_trainer_that_is_reset_trains_as_a_new_one_does():
    weights(used := trainer(7))
    used.reset(25)
    assert torch.equal(weights(used), weights(trainer(25)))


def test_an_epoch_has_twenty_steps_and_max_epochs_overrules_the_stage():
    finished, ends = trainer(7, max_epochs=2), []
    finished.add_event_handler(Events.EPOCH_COMPLETED, lambda: ends.append(finished.state.iteration))
    finished.run()
    assert ends == [20, 40]
