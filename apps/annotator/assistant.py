"""A trained model's help, worked out in the background: refined outlines, and objects to accept."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from queue import SimpleQueue
from typing import Any

import numpy as np
import shapely

from boxnet.annotations import Shape
from boxnet.apps.model import ModelService, Rectangle
from boxnet.apps.polygons import are_nested, geometry, predicted
from boxnet.errors import BoxNetError
from boxnet.imaging import Image, Instances

MAX_PIXELS = 4096 * 4096


class Memo[Key, Value]:
    """A function's results by the identity of its argument: hashing every outline for each frame is too slow."""

    def __init__(self, function: Callable[[Key], Value]) -> None:
        self._function = function
        self._results: dict[int, tuple[Key, Value]] = {}  # holding the key keeps its id from being used again

    def __call__(self, key: Key) -> Value:
        if id(key) not in self._results:
            self._results[id(key)] = key, self._function(key)
        return self._results[id(key)][1]


class Assistant:
    """Runs a model on two threads, so that an outline never waits for a whole image's predictions.

    Attributes:
        news: an entry for each piece of work that has ended: an error's message, or "" for a result.
    """

    def __init__(self, model: ModelService) -> None:
        self.model = model
        self.news: SimpleQueue[str] = SimpleQueue()
        self.refiner, self.predictor = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def attempt(self, work: Callable[..., None], *arguments: Any) -> None:
        """Do ``work`` and report it. Whatever goes wrong with the model, clicking must go on."""
        try:
            work(*arguments)
        except Exception as error:
            self.news.put(f"The model failed: {error}")
        else:
            self.news.put("")


class Advice:
    """What an assistant has found, and is still to find, in one image."""

    def __init__(self, assistant: Assistant, image: Image) -> None:
        self._assistant, self._image = assistant, image
        self._outlines: dict[int, tuple[Shape, list[np.ndarray]]] = {}
        self._wanted: list[Shape] = []
        self._predictions: dict[int, list[Shape]] = {}
        self._predicting: Future[None] | None = None
        self._visited: int | None = None
        self._footprint = Memo(_footprint)
        self._are_nested = Memo[Shape, Memo[Shape, bool]](lambda shape: Memo(partial(are_nested, shape)))

    @property
    def is_predicting(self) -> bool:
        """Whether predictions are on their way."""
        return self._predicting is not None and not self._predicting.done()

    def outline(self, shape: Shape) -> list[np.ndarray] | None:
        """The refined outline, once there is one."""
        return self._outlines[id(shape)][1] if id(shape) in self._outlines else None

    def refine(self, shapes: Sequence[Shape], neighbours: Sequence[Shape]) -> None:
        """Work out the outlines of ``shapes``, the last first, in place of those asked for before."""
        self._wanted.clear()
        self._wanted = [shape for shape in shapes if shape.polygon is None and id(shape) not in self._outlines]
        if self._wanted:
            self._assistant.refiner.submit(self._work_through, self._wanted, neighbours)

    def predict(self, index: int, window: Rectangle) -> None:
        """Find the objects in a window of slice ``index``, in place of any search that has not begun."""
        if window[2] * window[3] > MAX_PIXELS:
            raise BoxNetError(f"Zoom in first: the model looks at no more than {MAX_PIXELS >> 20} megapixels at once.")
        if self._predicting:
            self._predicting.cancel()
        self._predicting = self._assistant.predictor.submit(self._assistant.attempt, self._predict, index, window)

    def visit(self, index: int) -> None:
        """Predict a whole slice, unless that is done or the image is too large."""
        image, fresh = self._image, index != self._visited and index not in self._predictions
        self._visited = index
        if fresh and not image.is_slide and image.width * image.height <= MAX_PIXELS:
            self.predict(index, (0, 0, *image.size))

    def suggestions(self, index: int, objects: Sequence[Shape]) -> list[Shape]:
        """The predictions on a slice, less those that are one of ``objects``: the middle of either is in the other."""
        predictions = self._predictions.get(index, [])
        if not predictions or not objects:
            return predictions
        (areas, middles), (taken, centres) = (
            zip(*map(self._footprint, shapes), strict=True) for shapes in (predictions, objects)
        )
        holding = shapely.STRtree(centres).query(areas, "intersects")
        held = shapely.STRtree(middles).query(taken, "intersects")[::-1]
        pairs = np.hstack([holding, held])
        covered = {n for n, other in pairs.T.tolist() if not self._are_nested(predictions[n])(objects[other])}
        return [shape for n, shape in enumerate(predictions) if n not in covered]

    def stop(self) -> None:
        """Give up the work that has not begun."""
        self._wanted.clear()
        if self._predicting:
            self._predicting.cancel()

    def _work_through(self, wanted: list[Shape], neighbours: Sequence[Shape]) -> None:
        for shape in wanted[::-1]:
            if wanted and id(shape) not in self._outlines:  # the list is emptied when it is no longer wanted
                self._assistant.attempt(self._refine, shape, neighbours)

    def _refine(self, shape: Shape, neighbours: Sequence[Shape]) -> None:
        rings = None
        try:
            rings = self._assistant.model.outline(self._image, shape, neighbours)
        finally:  # a failure is not tried again
            self._outlines[id(shape)] = shape, rings or shape.outline()

    def _predict(self, index: int, window: Rectangle) -> None:
        model = self._assistant.model
        found = model.segment(self._image, window, index)
        self._predictions[index] = list(whole_objects(found, model.labels, self._image, index, window))


def whole_objects(
    found: Instances, labels: Sequence[str], image: Image, index: int, window: Rectangle
) -> Iterator[Shape]:
    """The objects found in a window as polygons, less those that it cuts short of the image's own edge."""
    start, end = np.array(window[:2]), np.add(window[:2], window[2:])
    for pieces in predicted(found, labels, window[:2]):
        shape = max(pieces, key=lambda piece: shapely.Polygon(piece.points).area)
        low, high = shape.points.min(0) + 0.5, shape.points.max(0) + 0.5
        if not (((low == start) & (start > 0)) | ((high == end) & (end < image.size))).any():
            yield shape.replace(slice=index if image.is_volume else None, group=None)


def _footprint(shape: Shape) -> tuple[shapely.Geometry, shapely.Geometry]:
    area = geometry(shape)
    shapely.prepare(area)
    return area, area.point_on_surface()
