"""Stage 3: the fine network, and its bundle."""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

import numpy as np

from boxnet.channels import Prediction, layer_channels
from boxnet.datasets.appearance import appearance, ranges_of
from boxnet.datasets.cases import NO_BACKGROUND, Case, has_background
from boxnet.datasets.levels import is_blank
from boxnet.datasets.plan import Plan
from boxnet.datasets.planes import Plane
from boxnet.errors import BoxNetError
from boxnet.folder import read_record
from boxnet.graphsearch import Boundary
from boxnet.graphsearch.geometry import sample
from boxnet.networks.weights import load_weights
from boxnet.parallel import once
from boxnet.training.boundaries import read_boundaries
from boxnet.training.bundling import write_bundle
from boxnet.training.network_stage import NetworkStage, stage_model

CALIBRATION_PLANES = 8  # of each class
CALIBRATION_IMAGES = 200


class FineStage(NetworkStage):
    """Trains a network on the refined masks, then writes the bundle.

    Args:
        from_rough: start from the rough network, if that is the same network.
    """

    name, title, after = "fine", "Fine network", ("refine",)

    def __init__(self, *, from_rough: bool = True, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.from_rough = from_rough

    def check(self) -> None:
        if not has_background([case for case in self.study.cases if case.stem not in self.study.held_out]):
            raise BoxNetError(f"{self.study.clicks}: {NO_BACKGROUND}")

    def _label_sources(self, case: Case) -> Callable[[Plane], tuple[list[Boundary]]]:
        found = read_boundaries(self.folder, case.stem)

        def boundaries(plane: Plane) -> tuple[list[Boundary]]:
            """In its layer, a polygon has no holes for the objects that lie on top of it."""
            pairs = zip(plane.annotation.objects, plane.positions, strict=True)
            return ([Boundary.outline(s) if s.is_exact else found[n].moved(plane.window.inward) for s, n in pairs],)

        return boundaries

    def _start(self) -> None:
        rough, fine = (read_record(self.folder.work(stage) / "parts.json") for stage in ("rough", "fine"))
        if self.from_rough and rough["network_def"] == fine["network_def"]:
            load_weights(self.trainer.network, self.folder.work("rough") / "weights.pt")
        else:
            super()._start()

    def _conclude(self) -> None:
        once(lambda: write_bundle(self.folder, self._calibrated(), self.parts))

    def _calibrated(self) -> Plan:
        """The plan, with what prediction must know of the training images and of how sure the network is of them."""
        study, plan, pixels = self.study, self.study.plan, self.pixels.cache()
        model = stage_model(self.folder, self.name, self.pixels, self.device)
        showing: dict[str, list[int]] = {}
        for number, (_, plane) in enumerate(study.planes):
            for label in dict.fromkeys(shape.label for shape in plane.annotation.objects):
                showing.setdefault(label, []).append(number)
        sampled = [(n, label) for label, own in showing.items() for n in own[:: len(own) // CALIBRATION_PLANES + 1]]
        highest = defaultdict[str, list[float]](list)
        for number, label in sorted(sampled):  # image by image, since a 3D network sees a whole volume at once
            case, plane = study.planes[number]
            centres = [shape.own_box.centre for shape in plane.annotation.objects if shape.label == label]
            logits = sample(model.evidence(study.view(case), pixels[number], plane.window), np.array(centres))
            highest[label].append(Prediction.of(logits.T[layer_channels(plan.layers)[plan.layer(label)]]).object.max())
        peaks = [np.median(each) for each in highest.values()]
        blank_test = not any(is_blank(pixels[number]) for number in set().union(*showing.values()))
        views = map(study.view, study.cases[:: len(study.cases) // CALIBRATION_IMAGES + 1])
        figures = [appearance(model.sampled_planes(view), plan.colours) for view in views if not view.image.is_slide]
        peak_odds = round(max(float(min(peaks)), 0), 2)
        return plan.replace(
            peak_odds=peak_odds, blank_test=blank_test, appearance=ranges_of(figures) if figures else []
        )
