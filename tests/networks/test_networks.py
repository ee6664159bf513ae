import numpy as np
import pytest
import torch
from torch import nn

from boxnet.graphsearch.columns import STRIP_ACROSS, STRIP_ALONG
from boxnet.networks import BoundaryNet, ConvNeXtUNet, PaperFCN, ResidualUNet, Runner, TiledInferer, jitter

CPU = torch.device("cpu")


@pytest.mark.parametrize("kind", [ConvNeXtUNet, ResidualUNet, PaperFCN])
def test_a_network_takes_any_size(kind):
    network = kind(in_channels=5, out_channels=4).eval()
    with torch.no_grad():
        for size in [(1, 1), (37, 70), (64, 16)]:
            assert network(torch.rand(2, 5, *size)).shape == (2, 4, *size)


def test_the_boundary_network_gives_a_logit_for_each_place_along_a_strip():
    strips = torch.rand(3, 2, len(STRIP_ALONG), len(STRIP_ACROSS))
    assert BoundaryNet(in_channels=2)(strips).shape == (3, len(STRIP_ALONG), 1)


@pytest.mark.parametrize("size", [(20, 30), (193, 50), (200, 321)])
def test_tiles_leave_no_seam(size):
    image, blur = torch.rand(1, 1, *size), nn.AvgPool2d(9, 1, 4)
    assert torch.equal(TiledInferer(tile=64, margin=64)(image, blur), blur(image))


def test_a_network_that_does_not_pad_for_itself_gets_a_size_that_it_can_halve():
    network = nn.Sequential(nn.MaxPool2d(32), nn.Upsample(scale_factor=32))
    assert TiledInferer()(torch.rand(1, 1, 45, 70), network).shape == (1, 1, 45, 70)


def test_tiles_off_the_grid_are_refused():
    with pytest.raises(ValueError, match="multiples of 64"):
        TiledInferer(tile=100)


def test_zoom_enlarges_what_the_network_sees_and_moves_nothing():
    network, seen = nn.Identity(), []
    network.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0].shape))
    ramp = np.moveaxis(np.mgrid[:10, :16], 0, -1)[None].astype(np.float32)
    result = Runner(network, CPU, zoom=2)(ramp)
    assert seen == [(1, 2, 20, 32)]
    assert result[0, 1:-1, 1:-1] == pytest.approx(ramp[0, 1:-1, 1:-1], abs=0.05)


def test_jitter_changes_the_slices_of_a_picture_alike_and_pictures_differently():
    torch.manual_seed(0)
    batch = torch.rand(1, 3, 8, 8).repeat(2, 2, 1, 1)
    changed = jitter(batch, colours=3)
    assert torch.allclose(changed[:, :3], changed[:, 3:], atol=1e-6)
    assert not torch.allclose(changed[0], changed[1], atol=1e-3)
