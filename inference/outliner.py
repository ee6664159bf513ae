"""From clicks to a mask at once, for viewers."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from boxnet.annotations import Annotation, Shape, class_order
from boxnet.datasets.planes import Plane, cut_planes, make_plane
from boxnet.datasets.view import View
from boxnet.graphsearch import Boundary, GraphSearch, LearnedCost
from boxnet.graphsearch.medial import load_itk
from boxnet.imaging import Image, Instances
from boxnet.inference.boundaries import paint_image

if TYPE_CHECKING:
    from boxnet.inference.model import Model

CONTEXT = 32  # working pixels that the network sees round one object


class Outliner:
    """Outlines clicked objects: by graph search with a RUN's networks or, with no RUN, from the clicks alone.

    With a RUN, or a ``Model`` loaded from one, construction loads PyTorch and ITK, which takes seconds.

    >>> rings = Outliner("run").outline(open_image(Path("a.png")), shape)
    """

    def __init__(self, run: str | Path | Model | None = None, device: Any = "auto") -> None:
        self.model = None
        if run is not None:
            from boxnet.inference.model import Model
            from boxnet.networks import BoundaryNet, Runner
            from boxnet.networks.weights import load_weights

            self.model = model = run if isinstance(run, Model) else Model.load(run, device)
            weights, locator = model.weights.with_name("boundary.pt"), None
            if weights.exists():
                locator = Runner(load_weights(BoundaryNet(in_channels=model.plan.in_channels), weights), model.device)
            self.search = GraphSearch(cost=LearnedCost(locator))
            load_itk()

    def outline(self, image: Image, shape: Shape, neighbours: Iterable[Shape] = ()) -> list[np.ndarray]:
        """One shape's rings of (x, y). ``neighbours`` may be all the shapes of its slice."""
        if self.model is None or shape.polygon is not None:
            return shape.outline()
        view = View(image, self.model.plan)
        window = view.around(shape.tilted_box.corners, CONTEXT, shape.slice or 0)
        middle = (window.left + window.width / 2, window.top + window.height / 2)
        reach = max(window.width, window.height)
        near = [
            other
            for other in neighbours
            if np.hypot(*(other.tilted_box.centre - middle)) < reach + other.tilted_box.diameter and other != shape
        ]
        return list(self._refine(view, make_plane(window, dict(enumerate([shape, *near])), [0]))[0].rings)

    def masks(self, image: Image, annotation: Annotation) -> Instances:
        """Every object of a 2D image or volume. Classes count from 1 in the alphabetical order of their labels."""
        found = {position: Boundary.outline(shape) for position, shape in enumerate(annotation.objects)}
        if self.model is not None:
            view = View(image, self.model.plan)
            for plane in cut_planes(view, annotation):
                found |= {n: each for n, each in self._refine(view, plane).items() if not each.exact}
        labels = class_order(shape.label for shape in annotation.objects)
        return paint_image(image, annotation, list(found.values()), labels)

    def _refine(self, view: View, plane: Plane) -> dict[int, Boundary]:
        """The boundaries of a plane's own objects, in the image's coordinates, by position."""
        if self.model is None or not plane.owned:
            return {}
        pixels = view.read(plane.window)
        evidence = np.ascontiguousarray(self.model.network(pixels[None])[0, ..., :2])
        found = self.search(plane.scene(pixels, view.plan.typical, evidence), plane.annotation.objects, plane.owned)
        return {
            plane.positions[n]: each.moved(plane.window.outward) for n, each in zip(plane.owned, found, strict=True)
        }
