"""One image's objects, as the exports need them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from boxnet.annotations import Annotation
from boxnet.annotations.formats.outline import Outline, outlines
from boxnet.imaging import Image, Instances
from boxnet.imaging.grid import Area


@dataclass(frozen=True, eq=False)
class Segmentation:
    """Nothing here needs the whole mask in memory, so it serves slides too.

    Attributes:
        labels: class ``k`` is ``labels[k - 1]``, which is empty for a number that no class has.
        classes: the class of each id.
        ids: gives (slices, rows, columns) for any rows and columns, which may have a step.
        outlines: gives each object on each slice.
        annotation: the clicks, if the objects are only those that were clicked.
    """

    image: Image
    labels: Sequence[str]
    classes: np.ndarray
    ids: Callable[[Area], np.ndarray]
    outlines: Callable[[], Iterable[Outline]]
    annotation: Annotation | None = None

    @classmethod
    def of(
        cls, image: Image, instances: Instances, labels: Sequence[str], annotation: Annotation | None = None
    ) -> Segmentation:
        """From a mask in memory."""

        def ids(area: Area) -> np.ndarray:
            return instances.ids[:, *as_slices(area)]

        return cls(image, labels, instances.classes, ids, lambda: outlines(instances), annotation)

    def numbered_classes(self) -> np.ndarray:
        """(slices, rows, columns) of the whole image, with the classes counted from 1 and no gaps."""
        numbers = np.cumsum([False, *map(bool, self.labels)]).astype(np.uint8)
        return numbers[self.classes][self.ids((range(self.image.height), range(self.image.width)))]


def as_slices(area: Area) -> tuple[slice, ...]:
    """An area as an index."""
    return tuple(slice(span.start, span.stop, span.step) for span in area)
