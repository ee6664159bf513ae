"""BoxNet's network in the pipeline that MONAI's tutorials use, to time BoxNet against."""

from collections.abc import Callable, Sequence
from pathlib import Path

import torch
from experiments import DataSet
from monai import transforms
from monai.data import CacheDataset, DataLoader
from monai.engines import SupervisedTrainer
from monai.inferers import sliding_window_inference
from monai.losses import DiceCELoss
from torch.nn import functional

from boxnet.imaging import find_images, open_image
from boxnet.networks import ConvNeXtUNet
from boxnet.networks.weights import load_weights
from boxnet.outputs.results import Results
from boxnet.scripts import Model, Plan
from boxnet.transforms.preprocessing import preprocess

BATCH = 8


def trainer(data: DataSet, plan: Plan, device: torch.device) -> Callable[[int], None]:
    """A function that trains for some steps: ``CacheDataset``, random crops and flips, and AMP on a GPU."""
    keys, masks, gpu = ["image", "label"], find_images(data.masks), device.type == "cuda"
    steps = [
        transforms.LoadImaged(keys, ensure_channel_first=True),
        transforms.ScaleIntensityd("image"),
        transforms.Lambdad("label", lambda ids: (ids > 0).float()),
        transforms.Zoomd(keys, plan.scale * plan.zoom, mode=("area", "nearest"), keep_size=False),
        transforms.SpatialPadd(keys, plan.patch),
        transforms.RandSpatialCropd(keys, plan.patch),
        transforms.RandFlipd(keys, 0.5, 0),
        transforms.RandFlipd(keys, 0.5, 1),
    ]
    files = [{"image": path, "label": masks[stem]} for stem, path in find_images(data.images).items()]
    dataset = CacheDataset(files, transforms.Compose(steps), progress=False)
    loader = DataLoader(
        dataset, batch_size=BATCH, shuffle=True, drop_last=True, num_workers=4 * gpu, persistent_workers=gpu
    )
    network = ConvNeXtUNet(in_channels=plan.in_channels, out_channels=plan.out_channels).to(device)
    optimizer, loss = torch.optim.Adam(network.parameters()), DiceCELoss(to_onehot_y=True, softmax=True)
    return lambda count: SupervisedTrainer(
        device, 1, loader, network, optimizer, loss, epoch_length=count, amp=gpu
    ).run()


def predictor(model: Model, paths: Sequence[Path]) -> Callable[[Path], None]:
    """A function that predicts through ``sliding_window_inference``, with BoxNet's reading and post-processing."""
    plan = model.plan
    network = ConvNeXtUNet(in_channels=plan.in_channels, out_channels=plan.out_channels)
    network = load_weights(network, model.weights).to(model.device).eval()

    @torch.no_grad()
    def predict(out: Path) -> None:
        results = Results(out, model.labels)
        for path in paths:
            view = model.view(open_image(path))
            shown = preprocess(model.preprocessing, view, view.whole())
            pixels = torch.from_numpy(shown).permute(2, 0, 1)[None].contiguous().to(model.device)
            zoomed = functional.interpolate(pixels, scale_factor=plan.zoom, mode="bilinear")
            logits = sliding_window_inference(zoomed, plan.patch, 4, network)
            logits = functional.interpolate(logits, pixels.shape[2:], mode="bilinear").movedim(1, -1).cpu().numpy()
            results.write(view.image, model.objects(logits, size=view.image.size), {})
        results.finish()

    return predict
