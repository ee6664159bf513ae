"""What every kind of training label has in common."""

from abc import abstractmethod
from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

import numpy as np
from monai.data import MetaTensor
from monai.transforms import MapTransform, Transform

from boxnet.annotations import Annotation, Shape
from boxnet.annotations.sections import with_sections
from boxnet.errors import BoxNetError

CORE_DEPTH = 0.11  # of the typical object's size
CORE_PIXELS = 2.5  # at least, or the gap between two cores is too thin for the network to draw
# The weight of an object where the annotation is not complete. No background beside it balances it there, so at full
# weight the network learns to overshoot.
UNBALANCED = 0.1
CORE_SHARE = 0.45  # of a thin object's greatest depth


class Labels(NamedTuple):
    """Three arrays of one shape.

    Attributes:
        label: the class index, with 0 for background.
        core: whether a pixel lies deep in an object. Cores of touching objects do not touch.
        weight: of each pixel in the loss; 0 where nothing is known.
    """

    label: np.ndarray
    core: np.ndarray
    weight: np.ndarray


class LabelTransform(Transform):
    """Makes ``Labels`` for a 2D image in MONAI's order, (channels, x, y). They have the shape (1, x, y).

    Args:
        classes: the names of classes 1, 2 and so on. By default every object is class 1.
        typical: the median size of the set's objects, in pixels. By default, that of the image's own.
    """

    def __init__(self, *, classes: list[str] | None = None, typical: float | None = None) -> None:
        self.classes, self.typical = classes, typical

    def __call__(self, image: Any, annotation: Annotation, *more: Any) -> Labels:  # type: ignore[override]
        size = picture_size(image, annotation)
        return Labels(*(array.T[None] for array in self.draw(size[::-1], with_sections(annotation), *more)))

    @abstractmethod
    def draw(self, shape: tuple[int, ...], annotation: Annotation, *more: Any) -> Labels:
        """The labels as (rows, columns)."""

    def class_of(self, shape: Shape) -> int:
        """The class index of a shape."""
        if self.classes is not None and shape.label not in self.classes:
            raise BoxNetError(f"the label {shape.label!r} is not one of the classes {list(self.classes)}")
        return 1 if self.classes is None else self.classes.index(shape.label) + 1


class LabelTransformd(MapTransform):
    """The dictionary twin of a ``LabelTransform``, which takes any further arguments.

    It adds "label", "core" and "weight". Give those keys to every later spatial transform, with the image's, and they
    follow it through any crop or rotation. Zero padding has weight 0.
    """

    array_transform: type[LabelTransform]

    def __init__(self, keys: str = "image", *, source_keys: tuple[str, ...] = ("clicks",), **settings: Any) -> None:
        super().__init__(keys)
        self.source_keys, self.transform = source_keys, self.array_transform(**settings)

    def __call__(self, data: Mapping[Hashable, Any]) -> dict[Hashable, Any]:
        image = data[self.keys[0]]
        labels = self.transform(image, *(data[key] for key in self.source_keys))
        return {**data, **{key: like(image, array.astype(np.float32)) for key, array in labels._asdict().items()}}


def like(image: Any, array: np.ndarray) -> MetaTensor:
    """``array`` as a tensor that lies where ``image`` does."""
    return MetaTensor(np.ascontiguousarray(array), affine=getattr(image, "affine", None))


def picture_size(image: Any, annotation: Annotation) -> tuple[int, ...]:
    """The width and height of a (channels, x, y) image, which must be the one that was clicked."""
    size = tuple(image.shape[1:])
    if len(size) != 2 or annotation.size not in (None, size):
        raise BoxNetError(f"needs the clicked 2D image as (channels, x, y), not one of shape {tuple(image.shape)}")
    return size


def typical_size(annotation: Annotation) -> float:
    """The median size of an image's objects."""
    return float(np.median([shape.own_box.diameter for shape in annotation.objects] or [1]))


def core_depth(deepest: float, typical: float) -> float:
    """How far inside an object its core begins."""
    return min(CORE_SHARE * deepest, max(CORE_DEPTH * typical, CORE_PIXELS))
