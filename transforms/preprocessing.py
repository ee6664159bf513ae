"""From an image file to what the network is shown."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from monai.transforms import Compose, MapTransform, Transform
from monai.utils import convert_to_numpy

from boxnet.datasets.levels import Levels, dimmed
from boxnet.datasets.plan import Plan
from boxnet.datasets.view import View, Window
from boxnet.errors import BoxNetError
from boxnet.imaging import open_image

type Pipeline = Callable[[Any], Any]


class ReadPlaned(MapTransform):
    """Reads a 2D image, or one slice and its neighbours, at the working size of a plan, as (channels, x, y).

    The key holds a path, and "slice" may say which. The transform adds the image's dark and bright "levels".
    """

    def __init__(self, keys: str = "image", *, plan: Plan) -> None:
        super().__init__(keys)
        self.plan = plan

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        source = data[self.keys[0]]
        source = Path(source) if isinstance(source, str) else source
        view = source if isinstance(source, View) else View(open_image(source), self.plan)
        window = data.get("window") or view.whole(data.get("slice", 0))
        pixels, levels = view.read(window), view.levels
        return {**data, self.keys[0]: (pixels if view.plan.window else dimmed(pixels, levels)).T, "levels": levels}


class ScaleLevels(Transform):
    """Makes each channel's dark level -2 and its bright level 2, and clips what lies far beyond them."""

    def __call__(self, image: Any, levels: Levels) -> np.ndarray:  # type: ignore[override]
        low, high = levels
        return ((convert_to_numpy(image).T - low) * (4 / (high - low)) - 2).clip(-3, 4).T


class ScaleLevelsd(MapTransform):
    """Dictionary twin of ``ScaleLevels``. It reads the "levels" that ``ReadPlaned`` adds."""

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: ScaleLevels()(data[key], data["levels"]) for key in self.key_iterator(data)}}


def default_preprocessing(plan: Plan) -> Compose:
    """What the bundle's configs list as ``preprocessing``."""
    return Compose([ReadPlaned(plan=plan), ScaleLevelsd("image")])


def preprocess(preprocessing: Pipeline, view: View, window: Window) -> np.ndarray:
    """One window as the network is shown it: (rows, columns, channels) of float32."""
    data = apply(preprocessing, {"image": view, "window": window})
    pixels = np.ascontiguousarray(np.asarray(data["image"]).T, np.float32)
    wanted = (*(map(len, window.part) if window.part else window.size[::-1]), view.plan.plane_channels)
    if pixels.shape != wanted:
        raise BoxNetError(f"preprocessing: must keep an image's shape, but made {pixels.shape[::-1]} of {wanted[::-1]}")
    return pixels


def preprocess_slices(preprocessing: Pipeline, view: View, indices: Iterable[int]) -> Iterator[np.ndarray]:
    """Some whole slices as a 3D network is shown them: each without its neighbours."""
    alone = View(view.image, view.plan.replace(context=0))
    return (preprocess(preprocessing, alone, alone.whole(index)) for index in indices)


def apply(pipeline: Pipeline, data: Any) -> Any:
    """Run a ``Compose``, and raise what one of its transforms raised, not MONAI's wrapper of that."""
    try:
        return pipeline(data)
    except RuntimeError as error:
        while str(error).startswith("applying transform") and error.__cause__:
            error = error.__cause__  # type: ignore[assignment]
        raise error from None
