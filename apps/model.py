"""The model service: a trained model and its outliner, as both front ends use them."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from boxnet import scripts
from boxnet.apps.figures import Figure, Sections, sections_of
from boxnet.imaging import Image, Instances

if TYPE_CHECKING:
    from boxnet.inference.refiner import Refiner

type Rectangle = tuple[int, int, int, int]  # left, top, width, height


class ModelService:
    """Loads a run's model at once, and its outliner, which takes seconds, in the background.

    Attributes:
        labels: the name of each class number from 1, or "" for a number that no class has.
    """

    def __init__(self, run: Path, device: str = "auto", training_spacing: Sequence[float] | None = None) -> None:
        self.model = scripts.Model.load(run.absolute(), device, training_spacing=training_spacing)
        self.labels: Sequence[str] = self.model.labels
        self.outliner = ThreadPoolExecutor(1).submit(scripts.Outliner, self.model)

    def segment(self, image: Image, window: Rectangle | None = None, index: int = 0) -> Instances:
        """The objects of a whole image, or of a window of slice ``index``."""
        return self.model.segment_window(image, *window, index=index) if window else self.model.segment(image)


def refined(model: ModelService | None, image: Image, figure: Figure, neighbours: Iterable[Figure]) -> Sections:
    """A figure's sections as a model finds them, or with none as the image alone suggests. A first call may wait."""
    near = [shape for other in neighbours if other.may_reach(*figure.bounds) for shape in other.entries]
    outliner = model.outliner.result() if model and figure.label in model.labels else first_outliner()
    return sections_of(outliner.rings(image, figure.entries, near).items())


@cache
def first_outliner() -> Refiner:
    """The one that needs no training."""
    from boxnet.inference.image_refiner import ImageRefiner

    return ImageRefiner()
