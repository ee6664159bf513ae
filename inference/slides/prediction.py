"""Segmenting a whole slide."""

from collections.abc import Mapping
from contextlib import nullcontext
from dataclasses import replace
from threading import Lock

import cv2
import numpy as np

from boxnet.imaging import Image
from boxnet.imaging.grid import Area, grown, in_blocks, nearest, resample, within
from boxnet.inference.model import Model
from boxnet.inference.slides.journal import Journal
from boxnet.inference.slides.stitching import Stitcher
from boxnet.inference.slides.tiles import Tile, Tiling
from boxnet.outputs.results import Results
from boxnet.outputs.slide import scratch, write_slide
from boxnet.outputs.tiled_array import TiledArray
from boxnet.parallel import in_threads
from boxnet.progress import track
from boxnet.transforms.instances import FILLED_ODDS, spread

_ONE_SLIDE = Lock()


def predict_slide(results: Results, image: Image, model: Model, made_from: Mapping[str, str]) -> None:
    """As ``results.write(image, model.segment(image), made_from)``, but only a few tiles are ever in memory.

    If it is killed, the next call goes on from the last finished tile.
    """
    # A CPU spends its cores, and its memory, on one tile. A GPU needs threads to feed it, which one slide may take.
    threaded = model.device.type != "cpu"
    with _ONE_SLIDE if threaded else nullcontext(), scratch(results) as file:
        tiling = Tiling(model, image)
        stitcher, positions, (rows, columns) = Stitcher(tiling.rim), tiling.positions(), tiling.spans
        regions, odds = TiledArray(file, rows, columns, np.int32), TiledArray(file, rows, columns, np.float32)

        def take(tile: Tile) -> None:
            regions.write(tile.area, stitcher.add(tile))
            odds.write(tile.area, tile.odds[within(tile.area, tile.seen)])

        journal, done = Journal(results.folder, image.stem, made_from), 0
        for tile in track(journal.replay(), f"{image.stem}: resuming"):
            take(tile)
            done += 1
        tiles = in_threads(tiling.tile, positions[done:]) if threaded else map(tiling.tile, positions[done:])
        for tile in track(tiles, image.stem, len(positions), done):
            journal.add(tile := replace(tile, odds=_edges_only(tile.odds)))
            take(tile)
        ids, classes, confidence = stitcher.objects()
        drawing = _Drawing(image, regions, odds, ids, stitcher.filled(ids) if model.plan.fill_holes else ids)
        write_slide(results, image, drawing.draw, classes, confidence, made_from, parents=stitcher.parents(ids))
        journal.path.unlink()


def _edges_only(odds: np.ndarray) -> np.ndarray:
    """Away from an edge only the sign matters, and that alone takes hardly any room on disk."""
    edge = cv2.morphologyEx((odds > 0).view(np.uint8), cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    return np.where(edge, odds, np.sign(odds))


class _Drawing:
    """From the working grid to the slide's pixels, as ``SeparateInstances`` draws at a size.

    Args:
        ids: of each region.
        filled: likewise, but with holes filled.
    """

    def __init__(
        self, image: Image, regions: TiledArray, odds: TiledArray, ids: np.ndarray, filled: np.ndarray
    ) -> None:
        self.regions, self.odds, self.ids, self.is_hole = regions, odds, filled, filled != ids
        self.ratios = np.divide(regions.shape, image.size[::-1])

    def draw(self, area: Area) -> np.ndarray:
        """The ids of part of the slide."""
        return in_blocks(self._block, area, self.ratios)

    def _block(self, area: Area) -> np.ndarray:
        ids = nearest(self._spread, area, self.ratios)
        return ids * (resample(self._odds, area, self.ratios, self.odds.shape) > 0) if ids.any() else ids

    def _spread(self, area: Area) -> np.ndarray:
        window = grown(area, 1, self.regions.shape)
        return spread(self.ids[self.regions.read(window)])[within(area, window)]

    def _odds(self, area: Area) -> np.ndarray:
        return np.where(self.is_hole[self.regions.read(area)], FILLED_ODDS, self.odds.read(area))
