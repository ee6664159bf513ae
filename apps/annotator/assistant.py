"""Help that is worked out in the background: outlines that follow the image, and a model's proposals."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import Any

import numpy as np

from boxnet.annotations import Shape
from boxnet.apps.figures import Figure
from boxnet.apps.model import ModelService, Rectangle, first_outliner, refined
from boxnet.apps.polygons import predicted
from boxnet.errors import BoxNetError
from boxnet.imaging import Image, Instances

MAX_PIXELS = 4096 * 4096
MAX_VOXELS = 2**26  # of a volume that is predicted whole; a larger one gets proposals slice by slice


class Assistant:
    """Works on two threads, so that an outline never waits for a whole image's proposals.

    Attributes:
        model: the newest, once there is one.
        news: an entry for each piece of work that has ended: an error's message, or "" for a result.
    """

    def __init__(self, model: ModelService | None = None) -> None:
        self.model = model
        self.news: SimpleQueue[str] = SimpleQueue()
        self.refiner, self.predictor = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def prepare(self) -> None:
        """Load what the first outline needs, which takes seconds, while its clicks are being made."""
        self.refiner.submit(self.attempt, first_outliner)

    def attempt(self, work: Callable[..., object], *arguments: Any) -> None:
        """Do ``work`` and report it. Whatever goes wrong with the model, clicking must go on."""
        try:
            work(*arguments)
        except Exception as error:
            self.news.put(f"The model failed: {error}")
        else:
            self.news.put("")


class Advice:
    """What an assistant's present model has found, and is still to find, in one image.

    Attributes:
        proposals: all so far. The list is replaced, and never changed.
    """

    def __init__(self, assistant: Assistant, image: Image) -> None:
        self._assistant, self._image, self.model = assistant, image, assistant.model
        self.proposals: list[Figure] = []
        self._refined: set[Figure] = set()
        self._wanted: list[Figure] = []
        self._found: dict[int, list[Figure]] = {}
        self._predicting: Future[None] | None = None
        self._visited: int | None = None
        self._is_whole = image.is_volume and image.depth * image.height * image.width <= MAX_VOXELS

    @property
    def is_predicting(self) -> bool:
        """Whether proposals are on their way."""
        return self._predicting is not None and not self._predicting.done()

    def refine(self, figures: Sequence[Figure], neighbours: Sequence[Figure]) -> None:
        """Refine ``figures``, the last first, in place of those asked for before."""
        self._wanted.clear()
        self._wanted = [figure for figure in figures if not figure.is_exact and figure not in self._refined]
        if self._wanted:
            self._assistant.refiner.submit(self._work_through, self._wanted, neighbours)

    def predict(self, index: int, window: Rectangle) -> None:
        """Find the objects in a window of slice ``index``, in place of any search that has not begun."""
        if self.model is None:
            raise BoxNetError("That needs a model. Press Train (T) first.")
        if window[2] * window[3] > MAX_PIXELS:
            raise BoxNetError(f"Zoom in first: the model looks at no more than {MAX_PIXELS >> 20} megapixels at once.")
        if self._predicting:
            self._predicting.cancel()
        where = (0, None) if self._is_whole else (index, window)
        self._predicting = self._assistant.predictor.submit(self._assistant.attempt, self._predict, self.model, *where)

    def visit(self, index: int) -> None:
        """Predict a slice, or all of the volume, unless that is done or the image is too large."""
        image, index = self._image, 0 if self._is_whole else index
        is_fresh = index != self._visited and index not in self._found
        self._visited = index
        if self.model and is_fresh and not image.is_slide and image.width * image.height <= MAX_PIXELS:
            self.predict(index, (0, 0, *image.size))

    def stop(self) -> None:
        """Give up the work that has not begun."""
        self._wanted.clear()
        if self._predicting:
            self._predicting.cancel()

    def _work_through(self, wanted: list[Figure], neighbours: Sequence[Figure]) -> None:
        for figure in wanted[::-1]:
            if wanted and figure not in self._refined:  # the list is emptied when it is no longer wanted
                self._assistant.attempt(self._refine, figure, neighbours)

    def _refine(self, figure: Figure, neighbours: Sequence[Figure]) -> None:
        self._refined.add(figure)  # a failure is not tried again
        figure.refined = refined(self.model, self._image, figure, neighbours)

    def _predict(self, model: ModelService, index: int, window: Rectangle | None) -> None:
        image, found = self._image, model.segment(self._image, window, index)
        objects = whole_objects(found, model.labels, image, index, window) if window else predicted(found, model.labels)
        figures = (Figure(entries, image) for entries in objects)
        self._found[index] = [figure for figure in figures if figure.volume]  # traced here, off the window's thread
        self.proposals = [figure for own in self._found.values() for figure in own]


def whole_objects(
    found: Instances, labels: Sequence[str], image: Image, index: int, window: Rectangle
) -> Iterator[list[Shape]]:
    """The objects found in a window as polygons, less those that it cuts short of the image's own edge."""
    start, end = np.array(window[:2]), np.add(window[:2], window[2:])
    for pieces in predicted(found, labels, window[:2]):
        points = np.vstack([piece.points for piece in pieces]) + 0.5
        if not (((points.min(0) == start) & (start > 0)) | ((points.max(0) == end) & (end < image.size))).any():
            yield [piece.replace(slice=index) for piece in pieces] if image.is_volume else pieces
