"""What the server does with a request to outline, segment or submit."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache

from boxnet.annotations import Shape, class_order
from boxnet.annotations.clicks import DEFAULT_LABEL
from boxnet.apps.model import Rectangle
from boxnet.apps.polygons import predicted
from boxnet.apps.server import replies
from boxnet.apps.server.asap import check_flat, read_asap
from boxnet.apps.server.client_grid import ClientGrid
from boxnet.apps.server.image_folder import ImageFolder
from boxnet.apps.server.mask_edits import still_shown
from boxnet.apps.server.points import ClientClicks, lists_in
from boxnet.apps.server.submission import Shown, completed, fingerprint, with_drawing, with_mask
from boxnet.apps.server.training import Models
from boxnet.apps.server.uploads import read_mask
from boxnet.apps.store import class_name
from boxnet.errors import BoxNetError
from boxnet.imaging import Image

logger = logging.getLogger(__name__)

type Request = Mapping[str, Any]
_KEPT_MASKS = 8


class Labelling:
    """Answers clients, and remembers what each has sent and been sent, by which their edits are known."""

    def __init__(self, folder: ImageFolder, models: Models, labels: Sequence[str]) -> None:
        self.folder, self.models = folder, models
        self._labels = {class_name(label) for label in labels if label.strip()}
        self._clicks: dict[Path, dict[str, ClientClicks]] = defaultdict(dict)  # by image and client
        self._shown: LRUCache[tuple[Path, str], Callable[[], Shown]] = LRUCache(_KEPT_MASKS)  # traced only on Submit
        self._predictions: dict[Path, set[int]] = defaultdict(set)  # of the polygons sent, by fingerprint
        self._outlined: tuple[object, Image | None, dict[Shape, Shape]] = None, None, {}

    def labels(self, *more: str) -> list[str]:
        """The class of each mask value from 1: the model's, with "" for its unused numbers, then the others."""
        numbered = list(model.labels) if (model := self.models.current()) else []
        known = self._labels.union(more, numbered, *(summary.labels for summary in self.folder.summaries().values()))
        labels = numbered + class_order(known - {"", *numbered})
        if len(labels) > replies.MAX_LABELS:
            raise BoxNetError(f"{len(labels)} classes is over the limit of {replies.MAX_LABELS}")
        self._labels = known  # a class whose last object is deleted keeps its number
        return labels or [DEFAULT_LABEL]

    def reopened(self, image: Image, request: Request) -> None:
        """Note that a client starts afresh on an image, so that what it leaves out is not taken for deleted."""
        self._clicks.pop(image.path, None)
        self._shown.pop(_key(image, request), None)

    def click(
        self, grid: ClientGrid, request: Request, window: Rectangle | None, *, keep: bool
    ) -> tuple[list[Shape], dict[str, Any]]:
        """Take a request's points. Return the outlines of the image's objects, and what to say of the points.

        Args:
            window: the region that the client asks about, if it sends only that region's points.
            keep: whether the image is one of the folder's, and its clicks are stored.
        """
        image, clicks = grid.image, ClientClicks()
        lists = lists_in(request, grid, next(filter(None, self.labels())))
        if keep:
            if not window:
                clicks = self._clicks[image.path].setdefault(str(request.get("client_id")), clicks)
            file, replaced = self.folder.clicks.open(image), self.folder.replaced.open(image).load().objects
            before = file.load()
            objects = clicks.update(before.objects, lists, grid, replaced)
            self.labels(*(shape.label for shape in objects))
            after = before.replace(objects=objects)
            if request.get("complete") is True:
                after = completed(after, image)
            if after != before:
                file.save(after)
        else:
            objects = clicks.update((), lists, grid)
        for problem in clicks.problems:
            logger.warning("%s: %s", image.stem, problem)
        outlines = self._outlines(image, objects, (shape for shape in objects if not window or _holds(window, shape)))
        if keep and not window:
            self._shown[_key(image, request)] = lambda: {outline: shape for shape, outline in outlines.items()}
        report = {"objects": len(objects), "unfinished": clicks.unfinished, "problems": clicks.problems}
        return list(outlines.values()), report

    def segment(self, image: Image, request: Request, *, keep: bool) -> np.ndarray:
        """The model's mask of classes, which is empty while there is no model."""
        mask, model = replies.blank(image), self.models.current()
        found, labels = (model.segment(image), model.labels) if model else (None, ())
        if keep:
            self._shown[_key(image, request)] = lambda: dict.fromkeys(chain(*predicted(found, labels)) if found else ())
        return found.class_map().astype(np.uint8) if found else mask

    def polygons(self, image: Image, window: Rectangle, *, keep: bool) -> list[Shape]:
        """The model's objects in a window of a 2D image or slide."""
        model = self.models.current()
        shapes = list(chain(*predicted(model.segment(image, window), model.labels, window[:2]))) if model else []
        if keep:
            self._predictions[image.path].update(map(fingerprint, shapes))
        return shapes

    def submit(self, image: Image, upload: Path, request: Request) -> None:
        """Take a finished label: QuPath's XML, or Slicer's mask. The objects that it replaces are set aside."""
        file, shown = self.folder.clicks.open(image), None
        before = file.load()
        if upload.suffix.lower() == ".xml":
            check_flat(image)
            drawn = read_asap(upload, image, predicted=self.models.newest() is not None)
            outlines = partial(self._outlines, image, before.objects)
            after = with_drawing(before, drawn, image, lambda old: outlines([old])[old], self._predictions[image.path])
        else:
            mask, labels = read_mask(upload, image, request, self.labels())
            mask = self.folder.grid(image).slices(mask)
            shown = self._shown_in(mask, labels, image, before.objects, request)
            objects, shown = with_mask(before.objects, mask, labels, shown)
            after = completed(before.replace(objects=objects), image)
        remaining = set(after.objects)
        self.folder.replaced.open(image).add(old.replace(group=None) for old in before.objects if old not in remaining)
        file.save(after)
        self.reopened(image, request)
        if shown is not None:
            self._shown[_key(image, request)] = shown.copy

    def _shown_in(
        self, mask: np.ndarray, labels: Sequence[str], image: Image, stored: Sequence[Shape], request: Request
    ) -> Shown:
        """What a client was last sent of the classes in its mask. After a restart, the mask itself has to tell."""
        if recall := self._shown.get(_key(image, request)):
            return {outline: shape for outline, shape in recall().items() if outline.label in labels}
        shapes = {new: old for old, new in self._outlines(image, stored, stored).items() if old.label in labels}
        return {
            outline: shapes[outline]
            for index in {shape.index for shape in shapes}
            for outline in still_shown(mask[index], labels, [shape for shape in shapes if shape.index == index])
        }

    def _outlines(self, image: Image, objects: Sequence[Shape], wanted: Iterable[Shape]) -> dict[Shape, Shape]:
        """The polygon of each ``wanted`` one of an image's objects. Each is refined once, not with every click."""
        model = self.models.current()
        if self._outlined[:2] != (model, image):
            self._outlined = model, image, {}
        known, outlines = self._outlined[2], {}
        for shape in wanted:
            if shape not in known:
                neighbours = (other for other in objects if other.slice == shape.slice and other is not shape)
                refined = None
                with suppress(BoxNetError):  # an image that the model cannot read can still be clicked
                    refined = model.outline(image, shape, neighbours) if model and not shape.polygon else None
                outer, *holes = refined or shape.outline()
                rings = {"polygon": outer.tolist(), "holes": [hole.tolist() for hole in holes]}
                known[shape] = shape.replace(clicks=None, box=None, **rings)
            outlines[shape] = known[shape]
        return outlines


def _key(image: Image, request: Request) -> tuple[Path, str]:
    return image.path, str(request.get("client_id"))


def _holds(window: Rectangle, shape: Shape) -> bool:
    offset = shape.tilted_box.centre + 0.5 - window[:2]
    return bool(((offset >= 0) & (offset < window[2:])).all())
