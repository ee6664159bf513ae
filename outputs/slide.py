"""Writing the masks, rows and exports of a slide whose ids are never whole in memory."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import product
from typing import IO, Any

import numpy as np
import shapely
from shapely.geometry.polygon import orient

from boxnet.annotations.contours import Polygon, cut_out, trace
from boxnet.annotations.formats.outline import Outline
from boxnet.imaging import Image, Instances, write_slide_mask
from boxnet.imaging.grid import Read, cut, place
from boxnet.ledger import staging
from boxnet.outputs.measuring import Measures
from boxnet.outputs.results import Results
from boxnet.outputs.segmentation import Segmentation
from boxnet.outputs.tables import ObjectTable
from boxnet.outputs.tiled_array import TiledArray
from boxnet.progress import track

SIDE = 1024  # of the pieces in which ids are drawn, measured and traced


@contextmanager
def scratch(results: Results) -> Iterator[IO[bytes]]:
    """A file that leaves nothing behind. It lies with the results, as the system's own folder may be in memory."""
    results.folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryFile(dir=results.folder, prefix=".scratch-") as file:
            yield file
    except OSError as error:
        if error.errno and error.filename is None:  # a full disk names no file
            error.filename = str(results.folder)
        raise


def write_slide(
    results: Results,
    image: Image,
    draw: Read,
    classes: np.ndarray,
    confidence: np.ndarray,
    made_from: Mapping[str, str],
    *,
    parents: np.ndarray | None = None,
    **notes: Any,
) -> None:
    """``Results.write``, for ids that ``draw`` gives an area at a time. The tables go by id, as in ``Instances``."""
    with scratch(results) as file, staging(results.folder) as staged:
        rows, columns = cut(range(image.height), SIDE), cut(range(image.width), SIDE)
        sheet = TiledArray(file, rows, columns, np.uint16 if len(classes) <= 2**16 else np.uint32)
        for area in track(product(rows, columns), f"{image.stem}: drawing", len(rows) * len(columns)):
            sheet.write(area, draw(area))
        measures = Measures(image, len(classes))
        for area in track(sheet.areas(), f"{image.stem}: measuring"):
            measures.add_area(sheet.read, area)

        def read_ids(left: int, top: int, width: int, height: int, step: int) -> np.ndarray:
            return sheet.read((range(top, top + height * step, step), range(left, left + width * step, step)))

        def outlines() -> Iterator[Outline]:
            return (Outline(n, int(classes[n]), 0, float(confidence[n]), p) for n, p in _traced(sheet, measures.pixels))

        kinds = classes.astype(np.uint16)
        masks = [("masks", read_ids, sheet.dtype), ("classes", lambda *at: kinds[read_ids(*at)], kinds.dtype)]
        for name, read, dtype in track(masks, f"{image.stem}: writing"):
            write_slide_mask(staged / name, image, read, dtype)
        table = ObjectTable(measures, Instances(np.zeros((0, 0, 0)), classes, confidence, parents), results.labels)
        segmentation = Segmentation(image, results.labels, classes, lambda area: sheet.read(area)[None], outlines)
        results.commit(staged, segmentation, table, made_from, **notes)


def _cut_out(ids: np.ndarray, origin: tuple[int, int]) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
    """Each id in a piece of the slide, its mask there, and that mask's (x, y) in the slide."""
    if ids.any():
        before = int(ids[ids > 0].min()) - 1  # the search takes time for every number up to the highest
        for _, number, mask, corner in cut_out(np.where(ids > 0, ids - before, 0)[None]):
            yield number + before, mask, np.add(origin, corner)


def _traced(sheet: TiledArray, pixels: np.ndarray) -> Iterator[tuple[int, list[Polygon]]]:
    """Each id and its polygons, as soon as all its ``pixels`` have been seen."""
    missing, begun = pixels.copy(), defaultdict[int, list[list[Polygon]]](list)
    for area in sheet.areas():
        for number, mask, origin in _cut_out(sheet.read(area), place(area)[:2]):
            begun[number].append(trace(mask, origin))
            missing[number] -= mask.sum()
            if not missing[number]:
                yield number, _united(begun.pop(number))


def _united(parts: Sequence[list[Polygon]]) -> list[Polygon]:
    if len(parts) == 1:
        return parts[0]
    whole = shapely.union_all([shapely.Polygon(outer, holes) for part in parts for outer, *holes in part])
    polygons = [orient(polygon) for polygon in shapely.get_parts(whole.simplify(0))]
    return [[np.array(ring.coords[:-1]) for ring in (each.exterior, *each.interiors)] for each in polygons]
