"""BoxNet's readers as transforms."""

from collections.abc import Hashable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from monai.data import MetaTensor
from monai.transforms import MapTransform, Transform

from boxnet.annotations import Annotation, read_clicks
from boxnet.imaging import open_image


class ReadImage(Transform):
    """Reads any image as (channels, x, y), or a volume as (channels, x, y, slices), with the axes that clicks use."""

    def __call__(self, path: str | Path) -> MetaTensor:
        image = open_image(path if isinstance(path, Path) else Path(path))
        pixels = image.read().T.astype(np.float32, order="C")
        return MetaTensor(pixels if image.is_volume else pixels[..., 0], affine=image.affine)  # type: ignore[arg-type]


class ReadImaged(MapTransform):
    """Dictionary twin of ``ReadImage``."""

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: ReadImage()(data[key]) for key in self.key_iterator(data)}}


class ReadClicks(Transform):
    """Reads a clicks file, and checks it against its (channels, x, y) or (channels, x, y, slices) image."""

    def __call__(self, path: str | Path, image: Any) -> Annotation:  # type: ignore[override]
        width, height, *depth = image.shape[1:]
        return read_clicks(Path(path), (width, height), *depth)


class ReadClicksd(MapTransform):
    """Dictionary twin of ``ReadClicks``."""

    def __init__(self, keys: str = "clicks", *, image_key: str = "image") -> None:
        super().__init__(keys)
        self.image_key = image_key

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        return {**data, **{key: ReadClicks()(data[key], data[self.image_key]) for key in self.key_iterator(data)}}
