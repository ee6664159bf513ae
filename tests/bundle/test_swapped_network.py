"""The first weights of a network that ``network_def`` names."""

import torch
import yaml

from boxnet.networks.weights import read_weights

CHANNELS = {"in_channels": "$@study.plan.in_channels", "out_channels": "$@study.plan.out_channels"}
UNET = {"_target_": "monai.networks.nets.BasicUNet", "spatial_dims": 2, "features": [4] * 6, **CHANNELS}


def test_the_seed_decides_them(fit_own, tmp_path):
    (overlay := tmp_path / "swap.yaml").write_text(yaml.safe_dump({"network_def": UNET, "boundary_steps": 0}))
    runs = []
    for number in (1, 2):
        torch.manual_seed(number)  # whatever the process did before
        runs.append(fit_own(out=tmp_path / f"run{number}", config=[overlay], patch=64))
    torch.testing.assert_close(*(read_weights(run / "bundle/models/model.pt") for run in runs), rtol=0, atol=0)
