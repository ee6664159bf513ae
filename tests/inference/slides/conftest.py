import cv2
import numpy as np
import pytest
import tifffile
import torch
from torch.nn import functional

from boxnet.datasets.plan import Plan
from boxnet.imaging import open_image, read_mask
from boxnet.inference.model import Model
from boxnet.inference.slides.prediction import predict_slide
from boxnet.networks import TiledInferer
from boxnet.outputs.results import Results

GLASS, RED, BLUE = (240, 240, 240), (120, 30, 40), (40, 30, 120)


class Threshold(torch.nn.Module):
    """An object is dark, or else bright; its core lies five pixels in; class 1 is blue and class 2 red."""

    def __init__(self, sign, level):
        super().__init__()
        self.sign, self.level, self.stride, self.calls = sign, level, 1, []

    def forward(self, image):
        self.calls.append(tuple(image.shape[2:]))
        image = image.float()
        odds = 3 * self.sign * (self.level - image.mean(1, keepdim=True))
        core = functional.avg_pool2d(functional.pad(odds.sigmoid(), [5] * 4, "replicate"), 11, 1) * 200 - 190
        red = image[:, :1] - image[:, -1:]
        return torch.cat([odds, core, -red, red], 1)


@pytest.fixture
def make_model(tmp_path):
    def make(*, sign=1, level=0.0, tile=128, training_spacing=None, **plan):
        torch.save({}, tmp_path / "weights.pt")
        model = Model(
            plan=Plan(**{"labels": ["blue", "red"], "colours": 3, "typical": 24, "min_area": 30} | plan),
            network=Threshold(sign, level),
            weights=tmp_path / "weights.pt",
            inferer=TiledInferer(tile=tile, margin=64),
            device="cpu",
            training_spacing=training_spacing,
        )
        model.network.dtype = torch.float32  # so that results can be compared pixel by pixel
        return model

    return make


@pytest.fixture
def save_slide(tmp_path):
    def save(pixels, name="slide", spacing=None, step=4):
        path = tmp_path / "images" / f"{name}.tif"
        path.parent.mkdir(exist_ok=True)
        with tifffile.TiffWriter(path) as file:
            for n in (1, step):
                level = cv2.resize(pixels, None, fx=1 / n, fy=1 / n, interpolation=cv2.INTER_AREA)
                resolution = {"resolution": (10 / spacing / n,) * 2, "resolutionunit": "centimeter"} if spacing else {}
                file.write(level, tile=(128, 128), subfiletype=int(n > 1), metadata=None, **resolution)
        image = open_image(path)
        assert image.is_slide
        return image

    return save


@pytest.fixture
def glass():
    return lambda width, height: np.full((height, width, 3), GLASS, np.uint8)


@pytest.fixture
def cells(glass):
    """Discs of two colours, some touching and some hollow, at any magnification."""

    def draw(width, height, zoom=1, seed=0):
        random, pixels = np.random.default_rng(seed), glass(width * zoom, height * zoom)
        for y in range(8, height, 31):
            for x in range(8, width, 25):
                centre = ((np.array([x, y]) + random.integers(-2, 3, 2)) * zoom).tolist()
                radius = int(random.choice([2, 8, 11, 12]))
                cv2.circle(pixels, centre, radius * zoom, (RED, BLUE)[random.integers(2)], -1, cv2.LINE_AA)
                if radius > 10 and random.random() < 0.2:
                    cv2.circle(pixels, centre, 2 * zoom, GLASS, -1, cv2.LINE_AA)
        return pixels

    return draw


@pytest.fixture
def predict(tmp_path):
    def run(image, model):
        results = Results(tmp_path / "out", model.labels)
        predict_slide(results, image, model, {})
        return read_mask(results.folder / f"masks/{image.stem}.tif", "classes").values[0]

    return run


@pytest.fixture
def differing():
    def count(found, wanted):
        """Pixels that differ once the ids are matched, which must be possible one to one."""
        overlap = np.zeros((found.max() + 1, wanted.max() + 1), int)
        np.add.at(overlap, (found, wanted), 1)
        matches = overlap.argmax(1)[np.unique(found)]
        assert sorted(matches) == np.unique(wanted).tolist()
        return int((overlap.argmax(1)[found] != wanted).sum())

    return count
