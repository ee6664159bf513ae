"""Stage 2: from the rough network to a mask of every clicked object."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from boxnet.annotations.prompts import CrossSection
from boxnet.datasets.cases import Case
from boxnet.datasets.strips import Strips
from boxnet.datasets.view import View, Window
from boxnet.folder import write_record
from boxnet.graphsearch import GraphSearch, LearnedCost, Scene
from boxnet.graphsearch.crowd import make_priors
from boxnet.graphsearch.prior import Prior
from boxnet.inference.painting import object_tables
from boxnet.inference.refiner import Evidence, Refiner
from boxnet.inference.slides.painting import painter
from boxnet.networks import Runner, Trainer
from boxnet.networks.devices import pick_device
from boxnet.outputs.results import Results
from boxnet.outputs.slide import write_slide
from boxnet.parallel import gather, in_threads, my_share, once
from boxnet.training.boundaries import boundaries_path, write_boundaries
from boxnet.training.network_stage import stage_model
from boxnet.training.pixels import Pixels
from boxnet.training.resuming import train
from boxnet.training.review import Entry, suspects
from boxnet.training.run_folder import RunFolder
from boxnet.training.schedule import check_steps, steps_for_points
from boxnet.training.transfer import note_objects, start_boundary_network, unchanged_boundaries

FEWEST_POINTS = 40  # from fewer, the boundary network learns nothing that carries over


class RefineStage:
    """Trains the boundary network if the cost uses one, searches for every boundary, and writes the masks.

    Args:
        trainer: of the boundary network.
        steps: the most that it takes. 0 leaves it out.
        steps_for: from the number of known boundary points to the most steps that they bear without overfitting.
        export: further formats to write the masks in.
        parts: the config of "search", from which the annotator builds the same one.
        settings: all that decides the result, as plain values. Only with the same ones is a stage resumed or reused.
    """

    name = "refine"

    def __init__(
        self,
        *,
        folder: RunFolder,
        search: GraphSearch,
        trainer: Trainer | None = None,
        steps: int = 0,
        steps_for: Callable[[int], int] = steps_for_points,
        pixels: Pixels | None = None,
        device: Any = "auto",
        export: Sequence[str] = (),
        parts: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.folder, self.study, self.pixels = folder, folder.study, pixels or Pixels(folder=folder)
        self.search, self.trainer, self.steps, self.steps_for = search, trainer, check_steps(steps, 0), steps_for
        self.device, self.parts, self.settings = pick_device(device), parts, settings
        self.results = Results(folder.path, self.study.plan.labels, export)

    def check(self) -> None:
        """Raise ``BoxNetError`` if this stage cannot run on the data, or would replace another image's masks."""
        cases = {case.path: case for case in self.study.cases}
        paths = {case.stem: path for path, case in cases.items()}
        once(lambda: self.results.refuse_other_images(paths, lambda path: cases[path].open()))

    def run(self) -> None:
        """Do what is left of this stage."""
        folder, study = self.folder, self.study
        self.check()
        with folder.open():
            work = folder.begin(self.name, self.settings, after=["rough"])
            once(lambda: write_record(work / "parts.json", self.parts) if self.parts else None)
            evidence = rough_evidence(folder, self.pixels, self.device)
            refiner = Refiner(
                plan=study.plan,
                search=self.search,
                preprocessing=self.pixels.preprocessing,
                evidence=evidence,
                locator=self._boundary_network(Refiner(evidence=evidence)),
            )
            made_from = {"run": folder.stamp(self.name)["key"]}
            todo = once(lambda: self._outdated(made_from))
            # Finished images stay in the list: its length decides the threads, and they the last bit of a result.
            cases = my_share(study.cases)
            refined = in_threads(lambda case: case.stem in todo and self._refine(refiner, case, made_from), cases)
            for _ in folder.progress.track(refined, "Graph search", len(cases)):
                pass
            gather(None)
            once(self.results.finish)
            folder.finish(self.name)

    def _boundary_network(self, refiner: Refiner) -> Runner | None:
        trainer, steps = self.trainer, self.steps
        is_traced = all(shape.is_exact for case in self.study.cases for shape in case.annotation.objects)
        if not (trainer and steps and isinstance(self.search.cost, LearnedCost)) or is_traced:
            return None
        if isinstance(strips := trainer.dataset, Strips):
            strips.prepare(self.pixels.cache(), self._priors(refiner))
            if strips.count < FEWEST_POINTS:
                return None
            steps = min(steps, self.steps_for(strips.count))
        earlier = self.study.earlier
        start = partial(start_boundary_network, trainer.network, earlier, self.study.plan) if earlier else None
        train(trainer, steps, self.folder.work(self.name), self.folder.progress, "Boundary network", start)
        return Runner(trainer.network, self.device)

    def _priors(self, refiner: Refiner) -> Iterator[tuple[int, int, Prior]]:
        """Each object's plane, layer and prior. Only a plain box needs the rough network, for its extreme points."""
        plan, pixels = self.study.plan, self.pixels.cache()
        for number, (case, plane) in enumerate(self.study.planes):
            has_boxes = any(shape.box and not isinstance(shape, CrossSection) for shape in plane.annotation.objects)
            seen = refiner.predictions(self.study.view(case), pixels[number], plane.window) if has_boxes else None
            for n, layer in enumerate(plane.layers(plan)):
                evidence = np.dstack([own.object, own.core]) if seen and (own := seen[n]) else None
                scene = Scene(pixels[number], plan.typical, plane.window.pixel, evidence)
                priors = make_priors(layer.annotation.objects, scene)
                yield from ((number, n, priors[position]) for position in layer.owned)

    def _outdated(self, made_from: Mapping[str, str]) -> set[str]:
        """The images still to do. No mask of another run is left beside those of this one."""
        stored = (stem for stem in self.study.numbers if boundaries_path(self.folder, stem).exists())
        done = {stem for stem in stored if self.results.has(stem, made_from)}
        for stem in set(self.results.stems()) - done:
            self.results.remove(stem)
        return set(self.study.numbers) - done

    def _refine(self, refiner: Refiner, case: Case, made_from: Mapping[str, str]) -> bool:
        image, annotation, plan = case.open(), case.annotation, self.study.plan
        review: list[Entry] = []
        found = refiner.boundaries(
            image,
            annotation,
            lambda searched: review.extend(suspects(case.stem, searched, plan)),
            known=unchanged_boundaries(self.folder, case),
        )
        write_boundaries(self.folder, case.stem, found)
        note_objects(self.folder, case)
        if image.is_slide:
            draw = painter(image, found, annotation.instance_ids(), [plan.layer(s.label) for s in annotation.objects])
            tables = object_tables(annotation, found, plan)
            write_slide(self.results, image, draw, made_from=made_from, review=review, **tables)
        else:
            self.results.write(image, refiner.masks(image, annotation, found), made_from, annotation, review=review)
        return True


def rough_evidence(folder: RunFolder, pixels: Pixels, device: Any) -> Evidence | None:
    """The rough network's logits, or None if there is no such network.

    They decide a solid's surface, so there a 2D network's are averaged over such mirror images as the plan allows.
    """
    if not folder.study.has_background:
        return None
    model, plan = stage_model(folder, "rough", pixels, device), folder.study.plan
    if plan.spatial_dims == 3 or not folder.study.has_solids:
        return model.evidence
    flips = [(), (0, 1), (0,), (1,)][: 1 if plan.upright else 4 if plan.mirror else 2]

    def evidence(view: View, plane: np.ndarray, window: Window | None) -> np.ndarray:
        return np.mean([np.flip(model.evidence(view, np.flip(plane, axes)), axes) for axes in flips], 0)

    return evidence
