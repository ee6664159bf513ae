"""Outlines that follow the image before any model is trained."""

from collections.abc import Iterator, Sequence

import numpy as np

from boxnet.annotations import Shape
from boxnet.datasets.plan import TYPICAL_SIZE, Plan
from boxnet.datasets.planes import Plane
from boxnet.datasets.view import View
from boxnet.graphsearch import GraphSearch, Scene
from boxnet.graphsearch.appearance import ImageCost
from boxnet.graphsearch.medial import load_itk
from boxnet.imaging import Image
from boxnet.inference.grouping import Searched
from boxnet.inference.refiner import Refiner

WORKING_SIZE = 1.5 * TYPICAL_SIZE  # pixels across the median object, if that is larger
LEAST_SCALE = 1 / 200


class ImageRefiner(Refiner):
    """The graph search with a cost from the image alone. Making one loads ITK, which takes seconds."""

    search: GraphSearch

    def __init__(self) -> None:
        super().__init__(search=GraphSearch(cost=ImageCost()))
        load_itk()

    def _view(self, image: Image, shapes: Sequence[Shape]) -> View:
        size = float(np.median([shape.own_box.diameter for shape in shapes] or [1]))
        scale = float(np.clip(WORKING_SIZE / size, LEAST_SCALE, 1))
        return View(image, Plan(labels=["object"], colours=image.channels, scale=scale, typical=size * scale))

    def _search(self, view: View, plane: Plane) -> Iterator[Searched]:
        pixels = np.nan_to_num(view.read(plane.window), posinf=0, neginf=0)
        pixels = (pixels - pixels.mean((0, 1))) / (pixels.std((0, 1)) + 1e-9)
        scene = Scene(np.ascontiguousarray(pixels, np.float32), view.plan.typical, plane.window.pixel)
        yield Searched(plane, None, self.search(scene, plane.annotation.objects, plane.owned))
