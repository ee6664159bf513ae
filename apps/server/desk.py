"""What the server does with a request to outline, segment or submit."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.annotations import Annotation, Shape, class_order
from boxnet.annotations.clicks import DEFAULT_LABEL
from boxnet.apps.annotator.store import class_name
from boxnet.apps.server import replies
from boxnet.apps.server.asap import read_asap
from boxnet.apps.server.points import Sitting, lists_in
from boxnet.apps.server.study import Study
from boxnet.apps.server.submission import completed, unexplained, with_drawing
from boxnet.apps.server.training import Models
from boxnet.apps.server.uploads import open_upload
from boxnet.apps.server.view import View
from boxnet.errors import BoxNetError
from boxnet.imaging import Image, Instances

logger = logging.getLogger(__name__)

type Window = tuple[int, int, int, int]  # left, top, width, height


class Desk:
    """Holds the little that must be remembered between requests."""

    def __init__(self, study: Study, models: Models, labels: Sequence[str]) -> None:
        self.study, self.models = study, models
        self._labels = {class_name(label) for label in labels if label.strip()}
        self._sittings: dict[str, dict[str, Sitting]] = {}  # by image and client
        self._outlined: tuple[object, Image | None, dict[Shape, Shape]] = None, None, {}
        self._predicted: dict[Path, np.ndarray] = {}  # the ids last sent

    def labels(self, *more: str) -> list[str]:
        """All classes, in the order in which masks number them from 1."""
        model = self.models.model()
        known = self._labels.union(
            more, model.labels if model else (), *(s.labels for s in self.study.summaries().values())
        )
        if len(known) > replies.MAX_LABELS:
            raise BoxNetError(f"{len(known)} classes is over the limit of {replies.MAX_LABELS}")
        self._labels = known  # a class whose last object is deleted keeps its number
        return class_order(known) or [DEFAULT_LABEL]

    def reopened(self, name: str) -> None:
        """Note that clients start afresh on an image, so that what they leave out is not taken for deleted."""
        self._sittings.pop(name, None)

    def click(
        self, view: View, request: Mapping[str, Any], *, keep: bool, whole: bool
    ) -> tuple[list[Shape], dict[str, Any]]:
        """Take a request's points. Return the image's objects, and what to say of the points.

        Args:
            keep: whether the image is the study's, and its clicks are stored.
            whole: whether the client sends all of its points, not just those of one region.
        """
        image, sitting = view.image, Sitting()
        lists = lists_in(request, view, self.labels()[0])
        if keep:
            if whole:
                clients = self._sittings.setdefault(image.stem, {})
                sitting = clients.setdefault(str(request.get("client_id")), sitting)
            store = self.study.store(image)
            before = store.load()
            after = before.replace(objects=sitting.update(before.objects, lists, view))
            self.labels(*(shape.label for shape in after.objects))
            if request.get("complete") is True:
                after = completed(after, image)
            if after != before:
                store.save(after)
            objects = list(after.objects)
        else:
            objects = sitting.update((), lists, view)
        for problem in sitting.problems:
            logger.warning("%s: %s", image.stem, problem)
        return objects, {"objects": len(objects), "unfinished": sitting.unfinished, "problems": sitting.problems}

    def outlines(self, image: Image, objects: Sequence[Shape], wanted: Sequence[Shape]) -> Iterator[Shape]:
        """A polygon for each ``wanted`` one of an image's objects. Each is worked out once, not with every click."""
        outliner = self.models.outliner()
        if self._outlined[:2] != (outliner, image):
            self._outlined = outliner, image, {}
        known = self._outlined[2]
        for shape in wanted:
            if shape not in known:
                neighbours = (other for other in objects if other.slice == shape.slice and other is not shape)
                refined = None
                with suppress(BoxNetError):  # an image that the model cannot read can still be clicked
                    refined = outliner.outline(image, shape, neighbours) if outliner else None
                outer, *holes = refined or shape.outline()
                rings = {"polygon": outer.tolist(), "holes": [hole.tolist() for hole in holes]}
                known[shape] = shape.replace(clicks=None, box=None, **rings)
            yield known[shape]

    def segment(self, image: Image) -> np.ndarray:
        """The model's mask of classes, which is empty while there is no model."""
        mask = replies.blank(image)
        if (model := self.models.model()) is None:
            return mask
        found, labels = model.segment(image), self.labels()
        self._predicted = {image.path: found.ids}
        numbers = np.array([0, *(labels.index(label) + 1 for label in model.labels)])
        return Instances(found.ids, numbers[found.classes], found.confidence).class_map()

    def polygons(self, image: Image, window: Window) -> list[Shape]:
        """The model's objects in a window of a 2D image or slide."""
        if (model := self.models.model()) is None:
            return []
        return list(replies.traced(model.segment_window(image, *window), model.labels, window[:2]))

    def submit(self, name: str, upload: Path, params: Any) -> None:
        """Take a finished label: QuPath's XML, or Slicer's mask."""
        image = self.study.open(name)
        store = self.study.store(image)
        stored, from_model = store.load(), self.models.newest() is not None
        if upload.suffix.lower() == ".xml":
            check_flat(image)
            store.save(with_drawing(stored, read_asap(upload, image, predicted=from_model), image))
        else:
            store.save(self._with_mask(stored, self.study.view(image), upload, params, from_model))
        self.reopened(name)

    def _with_mask(self, stored: Annotation, view: View, upload: Path, params: Any, from_model: bool) -> Annotation:
        image, pixels = view.image, open_upload(upload).read_labels()
        if pixels.shape != (image.depth, image.height, image.width, 1):
            raise BoxNetError(f"{image.stem}: the mask is not on the image's grid")
        try:  # Slicer numbers the segments in the order of this list, whatever their "idx"
            labels = [class_name(str(entry["name"])) for entry in params.get("label_info") or ()] or self.labels()
        except AttributeError, KeyError, TypeError:
            raise BoxNetError(f'{image.stem}: "label_info" must list each class with its "name"') from None
        if pixels.min() < 0 or pixels.max() > len(labels):
            raise BoxNetError(f"{image.stem}: the mask holds values that belong to no named class")
        mask = view.slices(pixels[..., 0]).astype(np.int32)
        more = unexplained(mask, labels, stored, self._predicted.get(image.path), from_model=from_model)
        return completed(stored.replace(objects=(*stored.objects, *more)), image)


def check_flat(image: Image) -> None:
    """Refuse an image in which a client that works with polygons would mean other pixels than BoxNet does."""
    if image.is_volume:
        raise BoxNetError(f"{image.stem}: polygons name no slice, so they cannot be used with a volume")
    if image.is_turned:
        raise BoxNetError(f"{image.stem}: has a rotation tag, which this client ignores; save it upright")
