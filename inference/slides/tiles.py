"""A slide through the network, in overlapping tiles."""

from copy import copy
from dataclasses import dataclass, replace
from itertools import product

import numpy as np
from scipy import ndimage

from boxnet.channels import Prediction, layer_channels
from boxnet.datasets.tissue import glass_finder
from boxnet.imaging import Image
from boxnet.imaging.grid import Area, cut, grown, resample, within
from boxnet.inference.model import NOTHING, Model
from boxnet.networks import TiledInferer
from boxnet.transforms.preprocessing import preprocess


@dataclass(frozen=True, eq=False)
class Tile:
    """What was found in and round one ``area`` of the working grid.

    Attributes:
        seen: ``area`` and a rim that it shares with its neighbours. ``pieces`` and ``odds`` cover this.
        pieces: numbered from 1. Each is an object or a part of one.
        odds: the log-odds of an object of any layer.
        classes: of each piece; 0 if it is too small or unsure for an object, unless it goes on in another tile.
        confidence: of each piece.
        parents: of each piece, or 0.
    """

    area: Area
    seen: Area
    pieces: np.ndarray
    odds: np.ndarray
    classes: np.ndarray
    confidence: np.ndarray
    parents: np.ndarray


class Tiling:
    """Tiles whose pixels, and whose place on the network's grid, are those that the whole slide would have.

    Attributes:
        shape: rows and columns of the working grid.
        spans: the rows and the columns of it into which it is cut.
        rim: pixels by which tiles see into each other, still well away from the edge of what the network is shown.
    """

    def __init__(self, model: Model, image: Image) -> None:
        self.view, plan = model.view(image), model.plan
        self._model, self._network = model, copy(model.network)
        self._network.zoom = 1.0  # it is settled for the whole slide, not tile by tile
        inferer = model.network.inferer if isinstance(model.network.inferer, TiledInferer) else TiledInferer()
        self._margin = max(inferer.margin, 64)
        self.shape = self.view.whole().size[::-1]
        self.rim = int(min(self._margin, inferer.tile) / 2 / plan.zoom)
        self._zoomed = [round(length * plan.zoom) for length in self.shape]
        self._ratios = np.divide(self.shape, self._zoomed)
        self._cuts = [cut(range(length), inferer.tile) for length in self._zoomed]
        self.spans = [[self._working(span, axis) for span in self._cuts[axis]] for axis in (0, 1)]
        self._glass = glass_finder(image, self.shape, plan, self.view.own_levels)

    def positions(self) -> list[tuple[int, ...]]:
        """The band and the column of every tile, row by row."""
        return list(product(*(range(len(spans)) for spans in self.spans)))

    def tile(self, position: tuple[int, ...]) -> Tile:
        """Segment one tile. Threads may do so at once."""
        band, column = position
        area = self.spans[0][band], self.spans[1][column]
        shown = grown((self._cuts[0][band], self._cuts[1][column]), self._margin, self._zoomed)
        window, seen = (self._working(shown[0], 0), self._working(shown[1], 1)), grown(area, self.rim, self.shape)
        glass, kept = self._glass(window), within(seen, window)
        if glass[kept].all():
            pieces, odds = (np.broadcast_to(value, glass[kept].shape) for value in (np.int32(0), np.float32(NOTHING)))
            return Tile(area, seen, pieces, odds, np.zeros(1, np.int32), np.zeros(1), np.zeros(1, np.int32))
        logits = self._logits(shown, window)
        logits[glass] = NOTHING  # in every tile, or the edge of a skipped one would show
        found, channels = self._model.objects(logits[None], tile=True), np.moveaxis(logits, -1, 0)
        odds = np.max([Prediction.of(channels[own]).object for own in layer_channels(self.view.plan.layers)], 0)
        scraps, count = ndimage.label((found.ids[0] == 0) & (odds > 0))
        pieces = np.where(scraps > 0, scraps + len(found.classes) - 1, found.ids[0])
        parents = np.zeros_like(found.classes) if found.parents is None else found.parents
        tables = (np.pad(table, (0, count)) for table in (found.classes, found.confidence, parents))
        return Tile(area, seen, pieces[kept].copy(), odds[kept].copy(), *tables)

    def _working(self, span: range, axis: int) -> range:
        """From the network's grid to the working one."""
        return range(*(at * self.shape[axis] // self._zoomed[axis] for at in (span.start, span.stop)))

    def _logits(self, shown: Area, window: Area) -> np.ndarray:
        def read(part: Area) -> np.ndarray:
            return preprocess(self._model.preprocessing, self.view, replace(self.view.whole(), part=part))

        logits = self._network(resample(read, shown, self._ratios, self.shape)[None])[0]

        def held(part: Area) -> np.ndarray:  # the window's outermost pixels may reach past what was shown
            y, x = ((np.array(a) - b.start).clip(0, len(b) - 1) for a, b in zip(part, shown, strict=True))
            return logits[y].take(x, 1)

        return resample(held, window, 1 / self._ratios, self._zoomed)
