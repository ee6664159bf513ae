"""From clicks to masks: the one refiner that ``label``, the annotator and the server all call."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cv2
import numpy as np
from scipy.special import expit, logit, softmax

from boxnet.annotations import Annotation, Shape, class_order, fill
from boxnet.annotations.linking import link_slices
from boxnet.annotations.sections import CrossSection, with_sections
from boxnet.channels import Prediction, layer_channels
from boxnet.datasets.plan import Plan
from boxnet.datasets.planes import Plane, cut_planes, make_plane
from boxnet.datasets.view import View, Window
from boxnet.graphsearch import Boundary, GraphSearch, LearnedCost
from boxnet.graphsearch.geometry import sample
from boxnet.graphsearch.medial import load_itk
from boxnet.graphsearch.search import Found
from boxnet.graphsearch.slices import Odds, Section, corrected_sections, estimate_sections
from boxnet.imaging import Image, Instances
from boxnet.inference.grouping import Searched, joined, nested, rivals, stacks_of
from boxnet.inference.painting import covered_pixels, object_tables, paint_volume

if TYPE_CHECKING:
    from boxnet.inference.model import Model
    from boxnet.transforms.preprocessing import Pipeline

type Evidence = Callable[[View, np.ndarray, Any], np.ndarray]
"""From a view, one plane's pixels and its ``Window`` to a network's logits there, as (rows, columns, channels)."""

CONTEXT = 32  # working pixels that the network sees round one object
REMEMBERED = 4


class Refiner:
    """Finds the boundaries of clicked objects. With no ``search`` they are the outlines, and no network is loaded.

    Args:
        preprocessing: shows the search and the networks an image.
        evidence: the rough network, or a later one. None leaves it out.
        locator: the boundary network, from strips to (strips, layers, along). None leaves it out.
    """

    def __init__(
        self,
        *,
        plan: Plan | None = None,
        search: GraphSearch | None = None,
        preprocessing: Pipeline | None = None,
        evidence: Evidence | None = None,
        locator: Callable[[np.ndarray], np.ndarray] | None = None,
    ) -> None:
        self.plan, self.search, self.evidence = plan, search, evidence
        if plan and search:
            from boxnet.transforms import Refine
            from boxnet.transforms.preprocessing import default_preprocessing, preprocess

            self._pixels = partial(preprocess, preprocessing or default_preprocessing(plan))
            searches = (_with_locator(search, locator, layer) for layer in range(len(plan.layers)))
            self._refine = [Refine(search=each, typical=plan.typical) for each in searches]

    def outline(self, image: Image, shape: Shape, neighbours: Iterable[Shape] = ()) -> list[np.ndarray]:
        """One entry's rings of (x, y) on its slice.

        ``neighbours`` may be all the entries of its slice. Those of its group give it their holes and corrections.
        """
        if shape.hole or shape.rejected or shape.axis or not shape.kind:
            return shape.outline() if shape.kind else []
        others = [other for other in neighbours if other is not shape and other != shape]
        own = [s for s in others if shape.group is not None and str(s.group) == str(shape.group) and not s.rejected]
        found = self._object(image, [shape, *own], others, shape.index)
        return [ring for _, boundary in found for ring in boundary.rings]

    def rings(
        self, image: Image, entries: Sequence[Shape], neighbours: Iterable[Shape] = ()
    ) -> dict[int, list[np.ndarray]]:
        """One object's rings of (x, y), by slice. A pixel is the object's if it lies inside an odd number of them.

        ``entries`` are all those of its group. ``neighbours`` may be all the entries of the image.
        """
        by_slice = defaultdict[int, list[Boundary]](list)
        for index, boundary in self._object(image, entries, neighbours):
            by_slice[index].append(boundary)
        return {index: joined(parts) for index, parts in by_slice.items()}

    def boundaries(
        self,
        image: Image,
        annotation: Annotation,
        watch: Callable[[Searched], object] | None = None,
        known: Mapping[int, Boundary] | None = None,
    ) -> list[Boundary]:
        """The boundary of each shape of ``with_sections``, in the image's coordinates.

        ``watch`` is shown each layer of each plane. The boundaries that are ``known``, by position, are not searched.
        """
        annotation = with_sections(annotation, image.depth, image.spacing)
        found = dict(known or {})
        if view := self._view(image, annotation.objects):
            planes = cut_planes(view, annotation)
            left = (replace(each, owned=[n for n in each.owned if each.positions[n] not in found]) for each in planes)
            found |= self._on_planes(view, annotation, left, watch)
        return [found.get(n) or Boundary.outline(shape) for n, shape in enumerate(annotation.objects)]

    def masks(self, image: Image, annotation: Annotation, boundaries: Sequence[Boundary] | None = None) -> Instances:
        """Every object of a 2D image or volume, also on the slices between and beyond those that were clicked.

        Classes have the plan's numbers, if it knows them all; or else they count from 1 in alphabetical order.
        """
        annotation = with_sections(annotation, image.depth, image.spacing)
        boundaries = self.boundaries(image, annotation) if boundaries is None else boundaries
        labels = class_order(shape.label for shape in annotation.objects)
        is_known = self.plan and set(labels) <= set(self.plan.labels)
        plan = self.plan if self.plan and is_known else Plan(labels=labels or ["object"], colours=1)
        shape, sections, open_ended = (image.depth, image.height, image.width), list[Section](), set[int]()
        if image.is_volume:
            step = image.spacing[2] / min(image.spacing[:2]) if image.spacing else 1
            step = step if math.isfinite(step) else 1
            annotation = link_slices(annotation, step)
            odds = self._odds(View(image, plan), boundaries) if self.evidence and is_known and boundaries else None
            sections, open_ended = estimate_sections(annotation, boundaries, shape, step, odds)
            sections = corrected_sections(annotation, sections)
        tables: dict[str, Any] = object_tables(annotation, boundaries, plan)
        tables["open_ended"] = np.isin(np.arange(len(tables["classes"])), list(open_ended))
        ids = paint_volume(shape, annotation, boundaries, sections, plan)
        return Instances(ids, covered=covered_pixels(ids, annotation, boundaries, tables["parents"]), **tables)

    def predictions(self, view: View, pixels: np.ndarray, window: Window | None = None) -> list[Prediction | None]:
        """What the network sees of each layer in a plane."""
        if not self.evidence:
            return [None] * len(view.plan.layers)
        logits = np.moveaxis(self.evidence(view, pixels, window), -1, 0)
        return [Prediction.of(logits[channels]) for channels in layer_channels(view.plan.layers)]

    def _view(self, image: Image, shapes: Sequence[Shape]) -> View | None:
        """How the search sees an image, if there is a search."""
        return View(image, self.plan) if self.plan and self.search else None

    def _object(
        self, image: Image, entries: Sequence[Shape], neighbours: Iterable[Shape], index: int | None = None
    ) -> list[tuple[int, Boundary]]:
        """The slice and boundary of each part of one object; given an ``index``, only of its first entry there."""
        entries = [entry for entry in entries if not entry.rejected]
        near = rivals(entries, neighbours) if self.search and entries else []
        annotation = with_sections(Annotation(objects=(*entries, *near)), image.depth, image.spacing)
        shapes = annotation.objects
        own = [n for n in range(len(shapes)) if annotation.entry(n) < (len(entries) if index is None else 1)]
        own = [n for n in own if index in (None, shapes[n].index)]
        view = None if all(shapes[n].is_exact for n in own) else self._view(image, [shapes[n] for n in own])
        if view is None:
            return [(shapes[n].index, Boundary.outline(shapes[n])) for n in own]
        # A correction keeps the window if it can, so that what the networks saw there need not be worked out again.
        window = view.around(np.concatenate([shapes[n].drawn_box.corners for n in own]), CONTEXT)
        corners = np.concatenate([shapes[n].tilted_box.corners for n in own])
        if (np.abs(window.inward(corners.clip(0, np.subtract(image.size, 1))) * 2 / window.size - 1) > 1.01).any():
            window = view.around(corners, CONTEXT)
        planes = (
            make_plane(replace(window, index=at), annotation.objects_on(at), own)
            for at in sorted({shapes[n].index for n in own})
        )
        found = self._on_planes(view, annotation, planes)
        return [(shapes[n].index, found[n]) for n in own]

    def _on_planes(
        self,
        view: View,
        annotation: Annotation,
        planes: Iterable[Plane],
        watch: Callable[[Searched], object] | None = None,
    ) -> dict[int, Boundary]:
        """The boundaries of the shapes that some planes own, by position."""
        assert self.search
        found, rings = {}, {}
        for whole in planes:
            for searched in nested(self.search, list(self._search(view, whole))):
                plane = searched.plane
                for n, boundary in zip(plane.owned, searched.boundaries, strict=True):
                    position = plane.positions[n]
                    if isinstance(boundary, Found) and boundary.graph.prior.is_estimate:
                        rings[position] = plane.window, boundary
                    elif boundary.exact:
                        found[position] = Boundary.outline(annotation.objects[position])
                    else:
                        found[position] = boundary.moved(plane.window.outward)
                if watch:
                    watch(searched)
        for run in stacks_of(annotation, rings):
            for n, boundary in zip(run, self.search.surface([rings[n][1] for n in run]), strict=True):
                found[n] = boundary.moved(rings[n][0].outward)
        return found

    def _search(self, view: View, plane: Plane) -> Iterator[Searched]:
        pixels = self._pixels(view, plane.window)
        for refine, layer, seen in zip(
            self._refine, plane.layers(view.plan), self.predictions(view, pixels, plane.window), strict=True
        ):
            logits = None if seen is None else np.stack([seen.object.T, seen.core.T])
            by_class = _solids_odds(seen, view.plan, layer.annotation.objects) if seen else {}
            found = refine(
                pixels.T, layer.annotation, logits, pixel=plane.window.pixel, only=layer.owned, by_class=by_class
            )
            yield Searched(layer, seen, found)

    def _odds(self, view: View, boundaries: Sequence[Boundary]) -> Odds:
        """The network on any slice, in the part of it where the volume has objects."""
        plan, points = view.plan, np.concatenate([boundary.rings[0] for boundary in boundaries])
        window = view.around(points, CONTEXT)

        @lru_cache(1)
        def seen_on(index: int) -> list[Any]:
            own = replace(window, index=index)
            return self.predictions(view, self._pixels(view, own), own)

        def odds(index: int, label: str, points: np.ndarray) -> np.ndarray:
            seen = _class_odds(seen_on(index)[plan.layer(label)], plan, label)
            return sample(seen, window.inward(points), cv2.BORDER_REPLICATE)

        return odds


class Outliner(Refiner):
    """The refiner of a trained model, with the search that its run used; with no RUN, outlines from the clicks alone.

    With a RUN, or a ``Model`` loaded from one, construction loads PyTorch and ITK, which takes seconds.

    >>> rings = Outliner("run").outline(open_image(Path("a.png")), shape)  # doctest: +SKIP
    """

    def __init__(self, run: str | Path | Model | None = None, device: Any = "auto") -> None:
        self.model = None
        if run is None:
            super().__init__()
            return
        from boxnet.configs import build
        from boxnet.files import read_json
        from boxnet.inference.model import Model
        from boxnet.networks import BoundaryNet, Runner
        from boxnet.networks.weights import load_weights

        self.model = model = run if isinstance(run, Model) else Model.load(run, device)
        plan, weights, locator = model.plan, model.weights.with_name("boundary.pt"), None
        if weights.exists():
            network = BoundaryNet(in_channels=plan.plane_channels, layers=len(plan.layers))
            locator = _remembering(Runner(load_weights(network, weights), model.device))
        evidence = model.evidence if plan.spatial_dims == 3 else _remembering(model.evidence)
        stored = weights.parents[1] / "configs/search.json"
        search = build(read_json(stored), "search", plan) if stored.exists() else GraphSearch(cost=LearnedCost())
        super().__init__(
            plan=plan, search=search, preprocessing=model.preprocessing, evidence=evidence, locator=locator
        )
        load_itk()


def _remembering(network: Callable[..., np.ndarray]) -> Callable[..., np.ndarray]:
    """A network that keeps its last few outputs, by the pixels that it was shown. Corrections ask for them again."""
    kept = deque[tuple[np.ndarray, Any, np.ndarray]](maxlen=REMEMBERED)

    def run(*arguments: Any) -> np.ndarray:
        pixels = next(each for each in arguments if isinstance(each, np.ndarray))
        turn = next((each.turn for each in arguments if isinstance(each, View)), None)
        found = next((output for seen, how, output in list(kept) if how == turn and np.array_equal(seen, pixels)), None)
        found = network(*arguments) if found is None else found
        kept.append((pixels, turn, found))
        return found

    return run


def _class_odds(seen: Prediction, plan: Plan, label: str) -> np.ndarray:
    """The log-odds that each pixel lies in an object of one class."""
    chance = expit(seen.object) * softmax(seen.classes, 0)[plan.layers[plan.layer(label)].index(plan.number(label))]
    return logit(chance.clip(1e-4, 1 - 1e-4))


def _solids_odds(seen: Prediction, plan: Plan, shapes: Sequence[Shape]) -> dict[str, np.ndarray]:
    """``_class_odds`` of the solids among one layer's shapes, as (x, y). No class competes outside its own boxes."""
    solids = {shape.label for shape in shapes if isinstance(shape, CrossSection) and shape.label in plan.labels}
    if not solids:
        return {}
    labels = [plan.labels[number - 1] for number in plan.layers[plan.layer(min(solids))]]
    boxed = np.zeros(seen.classes.shape, bool)
    for shape in (shape for shape in shapes if shape.label in labels):
        boxed[labels.index(shape.label)] |= fill([shape.tilted_box.corners], seen.object.shape)
    possible = seen._replace(classes=np.where(boxed, seen.classes, -1e4))
    own = {label: boxed[labels.index(label)] for label in solids}
    return {label: np.where(box, _class_odds(possible, plan, label), seen.object).T for label, box in own.items()}


def _with_locator(search: GraphSearch, locator: Callable[[np.ndarray], np.ndarray] | None, layer: int) -> GraphSearch:
    if not (locator and isinstance(search.cost, LearnedCost)):
        return search
    cost = copy(search.cost)
    cost.locator = lambda strips: locator(strips)[:, layer]
    return replace(search, cost=cost)
