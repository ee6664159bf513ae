"""What the rough and the fine stage share: make labels, then train a network on patches of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from boxnet.annotations.sections import CrossSection
from boxnet.configs import build, shipped
from boxnet.datasets.cache import ArrayCache
from boxnet.datasets.cases import Case, file_digest
from boxnet.datasets.orientation import plane_matrix
from boxnet.datasets.planes import Plane
from boxnet.datasets.samplers import Crops, Source, Stack, pack
from boxnet.folder import read_record, write_record
from boxnet.inference.model import Model
from boxnet.networks import Trainer
from boxnet.networks.weights import load_encoder
from boxnet.parallel import in_threads, once
from boxnet.progress import track
from boxnet.training.cores import end_sections, without_cores
from boxnet.training.pixels import Pixels
from boxnet.training.resuming import train
from boxnet.training.run_folder import RunFolder
from boxnet.training.schedule import check_steps
from boxnet.training.transfer import start_network
from boxnet.transforms import Labels

MODEL_PARTS = ("imports", "network_def", "preprocessing", "inferer", "postprocessing")


class NetworkStage(ABC):
    """Trains the network of ``trainer`` on what ``labels`` makes of each plane.

    Args:
        labels: a transform such as ``OutlineLabels``.
        encoder: pretrained weights to start from: a name on the Hugging Face hub, a file, or "none".
        parts: the config of each of ``MODEL_PARTS`` that is not as in inference.yaml.
        settings: all that decides the result, as plain values. Only with the same ones is a stage resumed or reused.
    """

    name: str
    title: str
    after: Sequence[str] = ()

    def __init__(
        self,
        *,
        folder: RunFolder,
        labels: Callable[..., Labels],
        trainer: Trainer,
        steps: int,
        pixels: Pixels | None = None,
        encoder: Any = "none",
        parts: Mapping[str, Any] | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.folder, self.study, self.pixels = folder, folder.study, pixels or Pixels(folder=folder)
        self.labels, self.trainer, self.steps = labels, trainer, check_steps(steps, 0 if self.study.earlier else 1)
        self.encoder, self.settings = None if encoder in (None, "none") else str(encoder), settings
        self.device = trainer.state.device
        usual, plan = {name: shipped("inference")[name] for name in MODEL_PARTS}, self.study.plan
        channels = {"in_channels": plan.in_channels, "out_channels": plan.out_channels}
        self.parts = {**usual, "network_def": usual["network_def"] | channels, **(parts or {})}

    def check(self) -> None:  # noqa: B027
        """Raise ``BoxNetError`` if this stage cannot run on the data."""

    def run(self) -> None:
        """Do what is left of this stage."""
        folder, settings = self.folder, self.settings
        if settings is not None and self.encoder and (file := Path(self.encoder)).is_file():
            settings = {**settings, "encoder": f"{file.name} {file_digest(file)[:16]}"}
        self.check()
        with folder.open():
            work = folder.begin(self.name, settings, self.after)
            once(lambda: write_record(work / "parts.json", self.parts))
            if self.study.has_background:
                if self.steps:
                    self._prepare(folder.cache(work / "labels.bin"))
                train(self.trainer, self.steps, work, folder.progress, self.title, self._start)
            self._conclude()
            folder.finish(self.name)

    @abstractmethod
    def _label_sources(self, case: Case) -> Callable[[Plane], tuple[Any, ...]]:
        """What the labels of an image's plane are made from, besides its annotation."""

    def _start(self) -> None:
        if self.study.earlier:
            start_network(self.trainer.network, self.study.earlier, self.study.plan)
        elif self.encoder and self.study.plan.spatial_dims == 2:
            load_encoder(self.trainer.network, self.encoder, colours=self.study.plan.colours)

    def _conclude(self) -> None:  # noqa: B027
        pass

    def _prepare(self, targets: ArrayCache) -> None:
        study, dataset, pixels = self.study, self.trainer.dataset, self.pixels.cache()

        def label(case: Case) -> list[np.ndarray]:
            sources = self._label_sources(case)
            planes, ends = {n: study.planes[n][1] for n in study.numbers[case.stem]}, end_sections(case)
            return [self._targets(pixels[n], plane, sources, ends) for n, plane in planes.items()]

        cases = track(in_threads(label, study.cases), "Labelling", len(study.cases))
        once(lambda: None if targets.exists() else targets.write(array for arrays in cases for array in arrays))
        if isinstance(dataset, Crops):
            sources: dict[int, Source] = {}
            volumes = self.pixels.volumes() if study.plan.spatial_dims == 3 else None
            for position, case in enumerate(study.cases):
                if case.stem not in study.held_out:
                    sources |= self._sources(case, volumes[position] if volumes else None)
            dataset.prepare(pixels, targets, sources, stream=len(self.after))

    def _sources(self, case: Case, volume: np.ndarray | None) -> dict[int, Source]:
        view, planes = self.study.view(case), {n: self.study.planes[n][1] for n in self.study.numbers[case.stem]}
        by_slice = {plane.window.index: number for number, plane in planes.items()}
        stack = None if volume is None else Stack(volume, by_slice, view.slice_step)
        return {number: _source(plane, plane_matrix(view.turn), stack) for number, plane in planes.items()}

    def _targets(
        self, pixels: np.ndarray, plane: Plane, sources: Callable[[Plane], tuple[Any, ...]], ends: set[int]
    ) -> np.ndarray:
        plan, packed = self.study.plan, []
        for numbers, layer in zip(plan.layers, plane.layers(plan), strict=True):
            label, core, weight = (np.asarray(a)[0].T for a in self.labels(pixels.T, layer.annotation, *sources(layer)))
            shapes = zip(layer.annotation.objects, layer.positions, strict=True)
            core = without_cores(core, [shape for shape, position in shapes if position in ends])
            packed.append(pack(np.searchsorted([0, *numbers], label), core, weight))
        return np.dstack(packed)


def stage_model(folder: RunFolder, stage: str, pixels: Pixels, device: Any) -> Model:
    """The model that a finished stage has trained."""
    plan, work = folder.study.plan.replace(blank_test=False), folder.work(stage)
    network, inferer = (build(read_record(work / "parts.json"), part, plan) for part in ("network_def", "inferer"))
    weights, preprocessing = work / "weights.pt", pixels.preprocessing
    return Model(
        plan=plan, network=network, weights=weights, inferer=inferer, device=device, preprocessing=preprocessing
    )


def _source(plane: Plane, turn: np.ndarray, stack: Stack | None) -> Source:
    shapes = [plane.annotation.objects[n] for n in plane.owned]
    centres = np.reshape([shape.own_box.centre for shape in shapes], (-1, 2))
    estimated = [isinstance(shape, CrossSection) for shape in shapes]
    return Source(centres, [shape.label for shape in shapes], turn, estimated, stack, plane.window.index)
