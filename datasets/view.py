"""An image as the network sees it: scaled in size and intensity, with its neighbouring slices."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boxnet.datasets.plan import Plan
from boxnet.datasets.tissue import tissue_sample
from boxnet.errors import BoxNetError
from boxnet.imaging import Image, Reorientation
from boxnet.imaging.grid import read_resampled
from boxnet.imaging.pixels import resize

MOST_ENLARGEMENT = 16
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class Window:
    """A rectangle on one slice of an image, and the ``size`` (width, height) that it is resampled to."""

    left: int
    top: int
    width: int
    height: int
    index: int
    size: tuple[int, int]

    @property
    def place(self) -> tuple[int, int, int, int]:
        """Left, top, width and height."""
        return self.left, self.top, self.width, self.height

    @property
    def factors(self) -> np.ndarray:
        """Resampled pixels to each of the image's, along x and y."""
        return np.divide(self.size, (self.width, self.height))

    def inward(self, points: np.ndarray) -> np.ndarray:
        """From the image's (x, y) to the resampled window's."""
        return (points - (self.left, self.top) + 0.5) * self.factors - 0.5

    def outward(self, points: np.ndarray) -> np.ndarray:
        """The inverse of ``inward``."""
        return (points + 0.5) / self.factors - 0.5 + (self.left, self.top)


class View:
    """Reads windows of one image as a plan says. Training, refinement and prediction all read through this."""

    def __init__(self, image: Image, plan: Plan) -> None:
        if image.channels != plan.colours and {image.channels, plan.colours} != {1, 3}:
            raise BoxNetError(f"{image.path}: has {image.channels} channels, but the model takes {plan.colours}")
        self.image, self.plan, self.factors = image, plan, plan.factors(image.spacing)
        if self.factors.max() > MOST_ENLARGEMENT or (self.factors / plan.scale).min() < 1 / MOST_ENLARGEMENT**2:
            raise BoxNetError(
                f"{image.path}: its pixels of {min(image.spacing or (0,)):g} mm are too far from "
                f"the model's {plan.spacing:g} mm; check the units of both"
            )

    def window(self, left: int, top: int, width: int, height: int, index: int = 0) -> Window:
        """A rectangle of the image, at its working size."""
        columns, rows = np.maximum(np.round(self.factors * (width, height)), 1).astype(int).tolist()
        return Window(left, top, width, height, index, (columns, rows))

    def whole(self, index: int = 0) -> Window:
        """One whole slice."""
        return self.window(0, 0, *self.image.size, index)

    def around(self, points: np.ndarray, margin: float, index: int = 0) -> Window:
        """The part of the image that holds ``points`` and ``margin`` working pixels round them."""
        reach, size = margin / self.factors, np.array(self.image.size)
        low = np.clip(np.floor(points.min(0) - reach), 0, size - 1).astype(int)
        high = np.clip(np.ceil(points.max(0) + reach) + 1, low + 1, size).astype(int)
        left, top, width, height = np.r_[low, high - low].tolist()
        return self.window(left, top, width, height, index)

    def read(self, window: Window) -> np.ndarray:
        """(rows, columns, channels) of float32, mostly from -2 to 2."""
        image, plan = self.image, self.plan
        ratio = plan.slice_spacing / image.spacing[2] if plan.slice_spacing and image.spacing else 1
        steps = np.arange(-plan.context, plan.context + 1) * (ratio if math.isfinite(ratio) else 1)
        indices = (window.index + steps.round().astype(int)).clip(0, image.depth - 1).tolist()
        slices = {index: self._slice(window, index) for index in set(indices)}
        return np.dstack([slices[index] for index in indices]) if plan.context else slices[window.index]

    def _slice(self, window: Window, index: int) -> np.ndarray:
        if self.image.is_slide:
            columns, rows = window.size
            pixels = read_resampled(self.image, (rows, columns), (range(rows), range(columns)), window.place)
        else:  # resampled as floats, so that the result does not depend on the file's bit depth
            pixels = resize(self.image.read_window(*window.place, index=index).astype(np.float32), window.size)
        return self.normalise(pixels)

    def normalise(self, pixels: np.ndarray) -> np.ndarray:
        """From the image's channels and values, as float32, to the network's."""
        if pixels.shape[2] != self.plan.colours:
            pixels = (pixels @ _LUMA)[..., None] if self.plan.colours == 1 else pixels.repeat(3, 2)
        low, high = self.levels
        return ((pixels - low) * (4 / (high - low)) - 2).clip(-3, 4)

    @cached_property
    def levels(self) -> tuple[np.ndarray, np.ndarray]:
        """The values that become -2 and 2: the plan's for CT, and otherwise the image's darkest and brightest."""
        if self.plan.window:
            return np.array(self.plan.window[:1], np.float32), np.array(self.plan.window[1:], np.float32)
        values = self._sample()
        values = values.reshape(-1, 1 if self.image.channels in (1, 3) else self.image.channels)  # RGB keeps its hues
        low, high = np.quantile(values, [0.001, 0.999], axis=0)
        high = np.where(high > low, high, values.max(0))
        return low.astype(np.float32), np.where(high > low, high, low + 1).astype(np.float32)

    def _sample(self) -> np.ndarray:
        if self.image.is_slide:
            return tissue_sample(self.image)
        pixels = self.image.read()
        step = max(round(math.sqrt(pixels[..., 0].size / 2**15)), 1)
        return pixels[:, ::step, ::step]


class Turned(Image):
    """A volume with its axes in another order and direction."""

    def __init__(self, image: Image, turn: Reorientation) -> None:
        self._turned = turn.apply(image.read())
        super().__init__(image.path, self._turned.shape, image.dtype, spacing=turn.spacing(image.spacing))

    def _decode(self) -> np.ndarray:
        return self._turned
