"""Training batches of the boundary network. Batch n depends only on the seed and on n."""

from collections.abc import Iterable

import numpy as np
import torch
from torch.utils.data import Dataset

from boxnet.datasets.cache import ArrayCache
from boxnet.graphsearch.columns import STRIP_ALONG, strip_points
from boxnet.graphsearch.geometry import outward_normals, resample, sample, smooth
from boxnet.graphsearch.prior import Prior
from boxnet.graphsearch.scene import EDGE


class Strips(Dataset):
    """Batches of strips across known boundary points, each with the position at which the boundary crosses it.

    Strips are shifted, turned and bent, so that the network must look at the picture. A stage calls ``prepare`` first.
    """

    def __init__(self, *, layers: int = 1, batch: int = 64, seed: int = 0) -> None:
        self.layers, self.batch, self.seed, self.count = layers, batch, seed, 0

    def prepare(self, pixels: ArrayCache, objects: Iterable[tuple[int, int, Prior]]) -> None:
        """Draw from some objects, each given with the number of its plane and with its layer."""
        rows = [np.zeros((0, 6))]
        for number, layer, prior in objects:
            points, normals = _traced_points(prior) if prior.shape.polygon else (prior.points, prior.normals)
            rows.append(
                np.c_[np.full(len(points), number), points, normals * prior.stride, np.full(len(points), layer)]
            )
        self.pixels, self._rows = pixels, np.concatenate(rows)
        self.count = len(self._rows)

    def __getitem__(self, number: int) -> tuple[torch.Tensor, torch.Tensor]:
        random, count = np.random.default_rng([self.seed, number]), self.batch
        rows = self._rows[random.integers(self.count, size=count)]
        turned = (rows[:, 3] + 1j * rows[:, 4]) * np.exp(
            random.uniform(-0.2, 0.2, count) + 0.3j * random.normal(size=count)
        )
        strides, shifts = np.stack([turned.real, turned.imag], -1), random.uniform(-15, 15, (count, 1))
        points = strip_points(rows[:, 1:3] - shifts * strides, strides, random.normal(0.015, 0.015, count))
        points[::2] = points[::2, :, ::-1].copy()
        strips = np.stack([sample(self.pixels[int(n)], grid) for n, grid in zip(rows[:, 0], points, strict=True)])
        place = torch.from_numpy(-0.5 * ((STRIP_ALONG - shifts) / 0.6) ** 2).float().softmax(1)
        is_own_layer = torch.from_numpy(rows[:, 5:] == np.arange(self.layers))
        return torch.from_numpy(strips).movedim(-1, 1), place[:, :, None] * is_own_layer[:, None]


def _traced_points(prior: Prior) -> tuple[np.ndarray, np.ndarray]:
    """A polygon is known all round, so it gives more points than clicks do."""
    ring = resample(prior.rings[0], 96)
    points, normals = smooth(ring, 0.5)[::8], outward_normals(smooth(ring, 2))[::8]
    visible = prior.scene.inset(points) > EDGE * prior.scene.pixel
    return points[visible], normals[visible]
