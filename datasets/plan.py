"""The settings that follow from the data. A trained bundle stores them in ``configs/plan.json``."""

import math
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationError,
    model_validator,
)

from boxnet.annotations.clicks_file import explain
from boxnet.errors import BoxNetError
from boxnet.files import read_json
from boxnet.imaging.geometry import Spacing

FORMAT_VERSION = 2
TYPICAL_SIZE = 48  # working pixels across the median object
type Triple = tuple[PositiveInt, PositiveInt, PositiveInt]


class Plan(BaseModel):
    """How images are shown to the network, and how its output is read. It names no file and holds no pixels.

    An image is downscaled by ``scale`` to its working size, at which objects are searched for and separated. Only the
    network sees it resized by ``zoom``. A key that format 1 lacks has the default that suits such a bundle.

    Attributes:
        labels: the names of classes 1, 2 and so on. A number that no class has holds an empty name.
        layers: the class numbers of each layer. A class that lies within others is in a later layer than they are.
        colours: channels of one slice.
        channel_names: what the training images call them, if all that name them say the same.
        selection: their indices in the training files, which had ``stored_channels``; empty if all were used as stored.
        is_colour: whether three channels are red, green and blue. None if that was not recorded.
        context: neighbouring slices on each side that the boundary network and a 2D network see too.
        spacing: millimetres a pixel, to which ``scale`` applies. Images that state another are scaled to match.
        slice_spacing: likewise, between slices.
        orientation: the axis codes to which volumes are turned.
        mirror: whether a mirrored image shows the same classes. It does not if they have sides, as kidneys do.
        upright: whether two classes are each other's mirror image, so that only an upright image tells them apart.
        window: for CT, the values that become dark and bright. Otherwise each image has its own.
        blank_test: whether an image that shows only noise and shading is empty. It is not if a training image does so.
        typical: the median size of an object, in working pixels.
        min_area: of an object, in working pixels; or in a 3D network's voxels, among which its objects are separated.
        min_volume: of an object in a volume, likewise in voxels.
        holes: whether any training object has one.
        patch: the side of a training patch, in the network's pixels; in 3D its slices, rows and columns.
        strides: of each level of a 3D network, along those axes. A network that works slice by slice has none.
        slice_zoom: a 3D network's slices to each one of ``slice_spacing``.
        peak_odds: the log-odds that the trained network usually reaches in an object of its hardest class.
        appearance: the range, over the training images, of each figure by which an unlike image is recognised.
    """

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    format_version: Literal[1, 2] = 2
    labels: list[str] = Field(min_length=1)
    layers: list[list[int]] = []
    colours: PositiveInt
    channel_names: list[str] = []
    selection: list[NonNegativeInt] = []
    stored_channels: NonNegativeInt = 0
    is_colour: bool | None = None
    context: int = Field(default=0, ge=0, le=16)
    scale: float = Field(default=1.0, gt=0, le=1)
    zoom: float = Field(default=1.0, ge=0.1, le=4)
    spacing: PositiveFloat | None = None
    slice_spacing: PositiveFloat | None = None
    orientation: str | None = None
    mirror: bool = True
    upright: bool = False
    window: tuple[float, float] | None = None
    blank_test: bool = True
    typical: PositiveFloat = TYPICAL_SIZE
    min_area: float = Field(default=0.0, ge=0)
    min_volume: float = Field(default=0.0, ge=0)
    holes: bool = False
    patch: PositiveInt | Triple = 128
    strides: list[Triple] = Field(default=[], max_length=3)
    slice_zoom: float = Field(default=1.0, ge=0.01, le=1)
    peak_odds: float = Field(default=2.0, ge=0)
    appearance: list[tuple[float, float]] = []

    @model_validator(mode="after")
    def _has_each_class_in_a_layer(self) -> Self:
        numbers = [number for number, label in enumerate(self.labels, 1) if label]
        if not self.layers:
            self.layers.append(numbers)
        if not all(self.layers) or sorted(number for layer in self.layers for number in layer) != numbers:
            raise ValueError("its layers must hold each class once")
        return self

    @property
    def spatial_dims(self) -> int:
        """Of the network."""
        return 3 if self.strides else 2

    @property
    def batch(self) -> int:
        """Patches in a training batch."""
        return 2 if self.strides else 8

    @property
    def plane_channels(self) -> int:
        """Of a slice with its neighbours, as the graph search and the boundary network see it."""
        return self.colours * (2 * self.context + 1)

    @property
    def in_channels(self) -> int:
        """Of the network."""
        return self.colours if self.strides else self.plane_channels

    @property
    def out_channels(self) -> int:
        """Of the network: for each layer, object, core, and each of its classes."""
        return sum(2 + len(layer) for layer in self.layers)

    @property
    def fill_holes(self) -> bool:
        """Whether background that a predicted object encloses joins that object."""
        return not self.holes

    @property
    def gamma(self) -> float:
        """The spread of the logarithm of a random gamma in training. CT values keep their meaning."""
        return 0.0 if self.window else 0.3

    def number(self, label: str) -> int:
        """The class number of a label."""
        return self.labels.index(label) + 1

    def layer(self, label: str) -> int:
        """The layer of a label. One that the plan lacks is in the first."""
        return next((n for n, layer in enumerate(self.layers) if label in (self.labels[k - 1] for k in layer)), 0)

    def factors(self, spacing: Spacing | None) -> np.ndarray:
        """Working pixels to each pixel of an image with this spacing, along x and y."""
        return self.scale * coarseness(spacing, self.spacing)

    def slice_step(self, spacing: Spacing | None) -> float:
        """How many slices of an image with this spacing lie between two that the network sees."""
        ratio = self.slice_spacing / spacing[2] if self.slice_spacing and spacing else 1
        return (ratio if 0 < ratio < math.inf else 1) / self.slice_zoom

    def replace(self, **changes: Any) -> Plan:
        """A copy with some settings changed."""
        return self.model_copy(update=changes)

    @classmethod
    def load(cls, path: str | Path) -> Plan:
        """Read a stored plan. Trained bundles name this method."""
        content = read_json(Path(path))
        version = content.get("format_version") if isinstance(content, dict) else None
        if isinstance(version, int) and version > FORMAT_VERSION:
            raise BoxNetError(f"{path}: bundle format {version} is newer than this BoxNet reads; upgrade it")
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            raise BoxNetError(f"{path}: {explain(error)[0]}") from None


def coarseness(spacing: Spacing | None, usual: float | None) -> np.ndarray:
    """The size of an image's pixels along x and y, as a multiple of the ``usual`` one."""
    return np.array(spacing[:2]) / usual if spacing and usual else np.ones(2)
