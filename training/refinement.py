"""The refinement stage: from the rough network to a mask of every clicked object."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.configs import build, stage_settings
from boxnet.datasets.cache import ArrayCache
from boxnet.datasets.cases import Case
from boxnet.datasets.samplers import Strips
from boxnet.folder import read_record
from boxnet.graphsearch import Boundary, GraphSearch, LearnedCost, Scene
from boxnet.graphsearch.prior import make_priors
from boxnet.inference.boundaries import object_tables, paint_image, write_boundaries
from boxnet.inference.slides.painting import painter
from boxnet.networks import Runner, Trainer
from boxnet.networks.devices import pick_device
from boxnet.networks.weights import load_weights
from boxnet.outputs.exporting import check_export
from boxnet.outputs.results import Results
from boxnet.outputs.slide import write_slide
from boxnet.parallel import gather, in_threads, my_share, once
from boxnet.progress import track
from boxnet.scripts.summary import summarise
from boxnet.training.review import suspects
from boxnet.training.stages import train
from boxnet.training.study import Study

FEWEST_POINTS = 40  # from fewer, the boundary network learns nothing that carries over


class RefineStage:
    """Trains the boundary network if the cost uses one, searches for every boundary, and writes the masks.

    Args:
        trainer: of the boundary network. None leaves it out.
        steps_for: from the number of known boundary points to the most steps that they bear without overfitting.
        export: further formats to write the masks in.
    """

    def __init__(
        self,
        *,
        study: Study,
        search: GraphSearch,
        trainer: Trainer | None,
        steps_for: Callable[[int], int],
        device: Any = "auto",
        export: Sequence[str] = (),
    ) -> None:
        self.study, self.search, self.trainer, self.steps_for = study, search, trainer, steps_for
        self.device, self.results = pick_device(device), Results(study.folder, study.plan.labels, export)
        self.evidence = ArrayCache(study.work("refine") / "evidence.bin")
        for format in self.results.exports:
            for case in study.cases:
                check_export(format, case.open())

    def run(self) -> None:
        """Do what is left of this stage."""
        study = self.study
        with study.open():
            folder = study.begin("refine", stage_settings("refine"), after=["rough"])
            _ = study.pixels
            once(lambda: self._look() if study.has_rough and not self.evidence.exists() else None)
            if self.trainer and isinstance(self.search.cost, LearnedCost):
                self.search.cost.locator = self._learn_boundaries(self.trainer, folder)
            key = study.stamp("refine")["key"]
            todo = once(lambda: self._outdated(key))
            # Finished images stay in the list: its length decides the threads, and they the last bit of a result.
            cases = my_share(study.cases)
            refined = in_threads(lambda case: self._refine(case, key) if case.stem in todo else None, cases)
            for _ in study.track(refined, "Graph search", len(cases)):
                pass
            gather(None)
            once(self.results.finish)
            study.finish("refine")
            once(lambda: summarise(study))

    def _look(self) -> None:
        """ArrayCache what the rough network sees in every plane."""
        study, parts = self.study, read_record(self.study.work("rough") / "network.json")
        network = load_weights(build(parts["network_def"]), study.work("rough") / "weights.pt")
        runner = Runner(network, self.device, build(parts["inferer"]), study.plan.zoom)

        def look(number: int) -> np.ndarray:
            pixels = study.pixels[number][None]
            return (runner(pixels) + runner(pixels[:, ::-1])[:, ::-1])[0, ..., :2] / 2

        numbers = range(len(study.planes))
        self.evidence.write(track(in_threads(look, numbers), "Rough masks", len(numbers)))

    def _scene(self, number: int) -> Scene:
        study = self.study
        evidence = self.evidence[number] if study.has_rough else None
        return study.planes[number][1].scene(study.pixels[number], study.plan.typical, evidence)

    def _learn_boundaries(self, trainer: Trainer, folder: Path) -> Runner | None:
        study, strips = self.study, trainer.dataset
        if all(shape.polygon for case in study.cases for shape in case.annotation.objects):
            return None
        if isinstance(strips, Strips):
            planes = enumerate(plane for _, plane in study.planes)
            found = ((n, p.owned, make_priors(p.annotation.objects, self._scene(n))) for n, p in planes)
            strips.prepare(study.pixels, ((n, [each[k] for k in owned]) for n, owned, each in found))
            if strips.count < FEWEST_POINTS:
                return None
            trainer.steps = trainer.state.max_epochs = min(trainer.steps, self.steps_for(strips.count))
        train(study, folder, "Boundary network", trainer)
        return Runner(trainer.network, self.device)

    def _outdated(self, key: str) -> set[str]:
        """The images still to do. No mask of another run is left beside those of this one."""
        stored = {path.stem for path in (self.study.work("refine") / "boundaries").glob("*.json")}
        done = {stem for stem in self.study.numbers if stem in stored and self.results.has(stem, {"run": key})}
        for stem in set(self.results.stems()) - done:
            self.results.remove(stem)
        return set(self.study.numbers) - done

    def _refine(self, case: Case, key: str) -> None:
        found: dict[int, Boundary] = {}
        review = []
        for number in self.study.numbers[case.stem]:
            plane, scene = self.study.planes[number][1], self._scene(number)
            boundaries = self.search(scene, plane.annotation.objects, plane.owned)
            review += suspects(case.stem, plane, scene, boundaries, self.study.plan)
            for n, boundary in zip(plane.owned, boundaries, strict=True):
                shape = case.annotation.objects[plane.positions[n]]
                found[plane.positions[n]] = (
                    Boundary.outline(shape) if boundary.exact else boundary.moved(plane.window.outward)
                )
        image, ordered = case.open(), [found[position] for position in range(len(found))]
        write_boundaries(self.study, case.stem, ordered)
        annotation, labels, made_from = case.annotation, self.study.plan.labels, {"run": key}
        if image.is_slide:
            tables = object_tables(annotation, ordered, labels)
            draw = painter(image, ordered, annotation.instance_ids())
            write_slide(self.results, image, draw, *tables, made_from, review=review)
        else:
            self.results.write(image, paint_image(image, annotation, ordered, labels), made_from, review=review)
