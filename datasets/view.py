"""An image as the network sees it: at its working size, with the right channels and its neighbouring slices."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from boxnet.datasets.levels import Levels, image_levels
from boxnet.datasets.orientation import turn_to
from boxnet.datasets.plan import Plan
from boxnet.errors import BoxNetError
from boxnet.imaging import Image
from boxnet.imaging.grid import Area, read_resampled
from boxnet.imaging.pixels import resize

MOST_ENLARGEMENT = 16
_LUMA = np.array([0.299, 0.587, 0.114], np.float32)


@dataclass(frozen=True)
class Window:
    """A rectangle on one slice of an image, and the ``size`` (width, height) that it is resampled to.

    Of a slide, only one ``part`` of the resampled rectangle may be wanted.
    """

    left: int
    top: int
    width: int
    height: int
    index: int
    size: tuple[int, int]
    part: Area | None = None

    @property
    def place(self) -> tuple[int, int, int, int]:
        """Left, top, width and height."""
        return self.left, self.top, self.width, self.height

    @property
    def factors(self) -> np.ndarray:
        """Resampled pixels to each of the image's, along x and y."""
        return np.divide(self.size, (self.width, self.height))

    @property
    def pixel(self) -> float:
        """The size of one of the image's pixels, in resampled ones."""
        return float(self.factors.mean())

    def inward(self, points: np.ndarray) -> np.ndarray:
        """From the image's (x, y) to the resampled window's."""
        return (points - (self.left, self.top) + 0.5) * self.factors - 0.5

    def outward(self, points: np.ndarray) -> np.ndarray:
        """The inverse of ``inward``."""
        return (points + 0.5) / self.factors - 0.5 + (self.left, self.top)


class View:
    """Reads windows of one image as a plan says. Training, refinement and prediction all read through this.

    Attributes:
        turn: from its slices as they are stored to those that the network is shown.
    """

    def __init__(self, image: Image, plan: Plan) -> None:
        self._channels = _wanted_channels(image, plan)
        self.turn = turn_to(image, plan.orientation, clicked=True)
        self.image, self.plan, self.factors = image, plan, plan.factors(image.spacing)
        if self.factors.max() > MOST_ENLARGEMENT or (self.factors / plan.scale).min() < 1 / MOST_ENLARGEMENT**2:
            raise BoxNetError(
                f"{image.path}: its pixels of {min(image.spacing or (0,)):g} mm are too far from "
                f"the model's {plan.spacing:g} mm; check the units of both"
            )

    @property
    def slice_step(self) -> float:
        """From one slice that the network sees to its next, in the image's own; negative if they run backwards."""
        return self.plan.slice_step(self.image.spacing) * (-1 if 0 in self.turn.flips else 1)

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
        """The image's own values, as (rows, columns, channels) of float32."""
        image, plan = self.image, self.plan
        stride = self.slice_step * plan.slice_zoom
        steps = (np.arange(-plan.context, plan.context + 1) * stride).round().astype(int)
        indices = (window.index + steps).clip(0, image.depth - 1).tolist()
        slices = {index: self._slice(window, index) for index in set(indices)}
        return np.dstack([slices[index] for index in indices]) if plan.context else slices[window.index]

    def _slice(self, window: Window, index: int) -> np.ndarray:
        if self.image.is_slide:
            columns, rows = window.size
            part = window.part or (range(rows), range(columns))
            pixels = read_resampled(self.image, (rows, columns), part, window.place)
        else:  # resampled as floats, so that the result does not depend on the file's bit depth
            pixels = resize(self.image.read_window(*window.place, index=index).astype(np.float32), window.size)
        return (pixels @ _LUMA)[..., None] if self._channels is None else pixels[..., self._channels]

    @cached_property
    def own_levels(self) -> Levels:
        """The dark and the bright value of each of the image's channels: the plan's for CT, or else its own."""
        if self.plan.window:
            low, high = np.array(self.plan.window, np.float32)[:, None]
        else:
            as_colour = self.image.is_colour or self.plan.is_colour is not False
            low, high = image_levels(self.image, together=self.image.channels == 3 and as_colour)
        return np.resize(low, self.image.channels), np.resize(high, self.image.channels)

    @property
    def levels(self) -> Levels:
        """Likewise, of each channel that ``read`` gives."""
        low, high = (np.resize(each[self._channels or [0]], self.plan.plane_channels) for each in self.own_levels)
        return low, high


def _wanted_channels(image: Image, plan: Plan) -> list[int] | None:
    """The image's channel for each of the model's. None if a colour picture must be turned to grey."""
    names, wanted = ([name.casefold() for name in each] for each in (image.channel_names, plan.channel_names))
    if wanted and all(names.count(name) == 1 for name in wanted):
        return [names.index(name) for name in wanted]
    is_like_training = image.channels == plan.stored_channels > max(plan.selection, default=image.channels)
    if is_like_training and not image.has_chosen_channels and not (names and wanted):
        return plan.selection
    if image.channels == plan.colours and (image.is_colour or not plan.is_colour or not names):
        return list(range(image.channels))
    if image.channels == 1 and plan.colours == 3 and plan.is_colour is not False:
        return [0, 0, 0]
    if image.is_colour and plan.colours == 1:
        return None
    has = f"{image.channels} channels" + f" ({', '.join(image.channel_names)})" * bool(names)
    takes = "a grey or a colour picture" if plan.is_colour else ", ".join(plan.channel_names) or plan.colours
    advice = "; choose with --channels" * (image.channels > 1)
    raise BoxNetError(f"{image.path}: has {has}, but the model takes {takes}{advice}")
