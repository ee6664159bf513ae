"""What the server does with a request to outline, segment or submit."""

import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
from cachetools import LRUCache

from boxnet.annotations import Shape, class_order
from boxnet.annotations.clicks import DEFAULT_LABEL
from boxnet.apps import edits
from boxnet.apps.figures import Figure, Figures, Sections, undecided
from boxnet.apps.model import Rectangle, refined
from boxnet.apps.polygons import predicted
from boxnet.apps.rounds import Rounds
from boxnet.apps.server import replies
from boxnet.apps.server.asap import check_flat, read_asap
from boxnet.apps.server.client_grid import ClientGrid
from boxnet.apps.server.corrections import ClientCorrections, stored_points
from boxnet.apps.server.image_folder import ImageFolder
from boxnet.apps.server.mask_edits import still_shown
from boxnet.apps.server.points import ClientClicks, label_in, lists_in, points_in, points_of
from boxnet.apps.server.stand_ins import StandIns
from boxnet.apps.server.submission import (
    Shown,
    completed,
    fingerprint,
    set_aside,
    with_drawing,
    with_mask,
    without_overruled,
)
from boxnet.apps.server.uploads import read_mask
from boxnet.apps.slice_plane import SlicePlane, Z
from boxnet.apps.store import class_name
from boxnet.errors import BoxNetError
from boxnet.imaging import Image

logger = logging.getLogger(__name__)

type Request = Mapping[str, Any]
_KEPT_MASKS = 8


@dataclass
class Client:
    """What one client has placed on one image."""

    clicks: ClientClicks = field(default_factory=ClientClicks)
    corrections: ClientCorrections = field(default_factory=ClientCorrections)


class Labelling:
    """Answers clients, and remembers what each has sent and been sent, by which their edits are known."""

    def __init__(self, folder: ImageFolder, models: Rounds, labels: Sequence[str]) -> None:
        self.folder, self.models = folder, models
        self._labels = {class_name(label) for label in labels if label.strip()}
        self._clients: dict[Path, dict[str, Client]] = defaultdict(dict)  # by image and client
        self._shown: LRUCache[tuple[Path, str], Callable[[], Shown]] = LRUCache(_KEPT_MASKS)  # traced only on Submit
        self._predictions: dict[Path, set[int]] = defaultdict(set)  # of the polygons sent, by fingerprint
        self._proposals: LRUCache[tuple[Path, str], Callable[[], list[Figure]]] = LRUCache(_KEPT_MASKS)
        self._outlined: tuple[object, Image | None, dict[tuple[Shape, ...], Sections]] = None, None, {}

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
        self._clients.pop(image.path, None)
        self._proposals.pop(_key(image, request), None)
        self._shown.pop(_key(image, request), None)

    def click(
        self, grid: ClientGrid, request: Request, window: Rectangle | None, *, keep: bool, correcting: bool = False
    ) -> tuple[list[Shape], dict[str, Any]]:
        """Take a request's points. Return the outlines of the objects and proposals, and what to say of the points.

        Args:
            window: the region that the client asks about, if it sends only that region's points.
            keep: whether the image is one of the folder's, and its clicks are stored.
            correcting: whether its foreground points are corrections, and not sixes.
        """
        image, client, key = grid.image, Client(), _key(grid.image, request)
        is_known = keep and not window
        if is_known:
            client = self._clients[image.path].setdefault(key[1], client)
        proposals = self._proposals.get(key, list)() if is_known and request.get("proposals") is not False else []
        file = self.folder.clicks.open(image) if keep else None
        before = file.load() if file else None
        stored, replaced = (before.objects, self.folder.replaced.open(image).load().objects) if before else ((), ())
        objects = self._placed(client, grid, request, stored, replaced, proposals, correcting=correcting)
        if file and before:
            self.labels(*(shape.label for shape in objects))
            after = before.replace(objects=without_overruled(objects, stored, image))
            after = completed(after, image) if request.get("complete") is True else after
            if after != before:
                file.save(after)
        problems = ([] if correcting else client.clicks.problems) + client.corrections.problems
        for problem in problems:
            logger.warning("%s: %s", image.stem, problem)
        stand_ins, figures = StandIns(objects, image), Figures(image)(objects)
        wanted = [shape for shape, figure in stand_ins.figures.items() if not window or _holds(window, figure)]
        shown: Shown = {**self._outlines(image, stand_ins, wanted)}
        shown |= dict.fromkeys(shape for figure in undecided(proposals, figures) for shape in figure.entries)
        if is_known:
            label, earlier = self.chosen(request), self._shown.get(key, dict)() if correcting else {}
            kept = {outline: shape for outline, shape in earlier.items() if outline.label != label}
            sent = {outline: shape for outline, shape in shown.items() if not correcting or outline.label == label}
            self._shown[key] = (kept | sent).copy
        count = sum(not figure.is_rejected for figure in figures)
        return list(shown), {"objects": count, "unfinished": client.clicks.unfinished, "problems": problems}

    def chosen(self, request: Request) -> str:
        """The class that a request's foreground and background points are for."""
        return label_in(request, next(filter(None, self.labels())))

    def segment(self, image: Image, request: Request, *, keep: bool) -> np.ndarray:
        """The model's mask of classes, which is empty while there is no model."""
        mask, model = replies.blank(image), self.models.current()
        found, labels = (model.segment(image), model.labels) if model else (None, ())
        if keep:
            proposals = cache(lambda: [Figure(own, image) for own in predicted(found, labels)] if found else [])
            self._proposals[_key(image, request)] = proposals
            self._shown[_key(image, request)] = lambda: dict.fromkeys(chain(*(each.entries for each in proposals())))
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
        stand_ins = StandIns(before.objects, image)
        flat = before.replace(objects=stand_ins.shapes)

        def outlines(old: Shape) -> list[Shape]:
            sent: list[Shape] = [outline for outline, own in shown.items() if own == old] if shown else []
            return sent or list(self._outlines(image, stand_ins, [old]))

        if upload.suffix.lower() == ".xml":
            check_flat(image)
            drawn = read_asap(upload, image, predicted=self.models.newest() is not None)
            after = with_drawing(flat, drawn, image, lambda old: outlines(old)[0], self._predictions[image.path])
            after = after.replace(objects=stand_ins.restore(after.objects, outlines))
        else:
            mask, labels = read_mask(upload, image, request, self.labels())
            mask = self.folder.grid(image).slices(mask)
            shown = self._shown_in(mask, labels, image, stand_ins, request)
            objects, shown = with_mask(flat.objects, mask, labels, shown)
            after = completed(before.replace(objects=stand_ins.restore(objects, outlines)), image)
        after = after.replace(objects=without_overruled(after.objects, before.objects, image))
        self.folder.replaced.open(image).add(set_aside(before.objects, after.objects, image))
        file.save(after)
        self.reopened(image, request)
        if shown is not None:
            self._shown[_key(image, request)] = shown.copy

    def _placed(
        self,
        client: Client,
        grid: ClientGrid,
        request: Request,
        stored: Sequence[Shape],
        replaced: Sequence[Shape],
        proposals: list[Figure],
        *,
        correcting: bool,
    ) -> Sequence[Shape]:
        """The entries after a request. Slicer gives both models one list, so each skips what the other has taken."""
        label, corrections, every = self.chosen(request), client.corrections, (*stored, *replaced)
        corrections.problems = []
        if correcting:
            taken = client.clicks.sent.union(*map(points_of, every))
            points = [point for point in points_in(request, "foreground", grid) if point not in taken]
            stored = corrections.update(stored, label, "inside", points, grid.image, proposals)
        else:
            taken = set(stored_points(every, "inside")).union(*corrections.placed.values())
            taken -= set().union(*map(points_of, every))
            lists = {name: [p for p in own if p not in taken] for name, own in lists_in(request, grid, label).items()}
            stored = client.clicks.update(stored, lists, grid, replaced)
        if "background" in request:
            points = points_in(request, "background", grid)
            stored = corrections.update(stored, label, "outside", points, grid.image, proposals)
        return stored

    def _shown_in(
        self, mask: np.ndarray, labels: Sequence[str], image: Image, stand_ins: StandIns, request: Request
    ) -> Shown:
        """What a client was last sent of the classes in its mask. After a restart, the mask itself has to tell."""
        if recall := self._shown.get(_key(image, request)):
            return {line: old and stand_ins.current(old) for line, old in recall().items() if line.label in labels}
        shapes = self._outlines(image, stand_ins, [old for old in stand_ins.shapes if old.label in labels])
        return {
            outline: shapes[outline]
            for index in {shape.index for shape in shapes}
            for outline in still_shown(mask[index], labels, [shape for shape in shapes if shape.index == index])
        }

    def _outlines(self, image: Image, stand_ins: StandIns, wanted: Iterable[Shape]) -> dict[Shape, Shape]:
        """Polygons, each with the ``wanted`` stand-in that it shows. An object is refined once, not at every click."""
        model = self.models.current()
        if self._outlined[:2] != (model, image):
            self._outlined = model, image, {}
        known, outlines, figures = self._outlined[2], {}, list(dict.fromkeys(stand_ins.figures.values()))
        for shape in wanted:
            figure = stand_ins.figures[shape]
            if figure.is_exact:
                outlines[shape] = shape
                continue
            if figure.entries not in known:
                known[figure.entries] = figure.sketch
                with suppress(BoxNetError):  # an image that the model cannot read can still be clicked
                    known[figure.entries] = {**figure.sketch, **refined(model, image, figure, figures)}
            names = {"label": shape.label, "group": shape.group, "source": shape.source}
            area, plane = known[figure.entries][shape.index], SlicePlane(Z, shape.index)
            outlines |= dict.fromkeys(edits.polygons(area, plane, image.depth, **names), shape)
        return outlines


def _key(image: Image, request: Request) -> tuple[Path, str]:
    return image.path, str(request.get("client_id"))


def _holds(window: Rectangle, figure: Figure) -> bool:
    offset = np.reshape(figure.bounds, (2, 2)).mean(0) + 0.5 - window[:2]
    return bool(((offset >= 0) & (offset < window[2:])).all())
