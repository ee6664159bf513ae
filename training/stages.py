"""The rough and the fine stage: make labels, then train, in a way that can be killed and resumed."""

import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ignite.engine import Events

from boxnet.configs import definition, stage_settings
from boxnet.datasets.cache import ArrayCache
from boxnet.datasets.cases import NO_BACKGROUND, file_digest, has_background
from boxnet.datasets.samplers import Crops, pack
from boxnet.errors import BoxNetError
from boxnet.folder import read_record, write_record
from boxnet.graphsearch import Boundary
from boxnet.inference.boundaries import read_boundaries
from boxnet.networks import Trainer
from boxnet.networks.devices import has_bfloat16, pick_device
from boxnet.networks.trainer import LOG_EVERY
from boxnet.networks.weights import load_encoder, load_weights, read_weights, write_weights
from boxnet.parallel import in_threads, is_first, once
from boxnet.progress import track
from boxnet.scripts.summary import summarise
from boxnet.training.bundling import write_bundle
from boxnet.training.study import Study
from boxnet.transforms.labels import LabelTransform

SAVE_EVERY = 15  # seconds
STEPS, FLOAT32_STEPS = 3600, 1600


def default_steps(device: Any = "auto") -> int:
    """How long the fine network trains: so that a whole run takes two cores under ten minutes, with bfloat16 or not."""
    chosen = pick_device(device)
    return once(lambda: FLOAT32_STEPS if chosen.type == "cpu" and not has_bfloat16(chosen) else STEPS)


def train(study: Study, folder: Path, title: str, trainer: Trainer, start: Callable[[], Any] | None = None) -> None:
    """Leave ``weights.pt`` and ``curve.json`` in ``folder``. ``start`` may load first weights, if training is new."""
    checkpoint, weights = folder / "checkpoint.pt", folder / "weights.pt"
    if once(weights.exists):
        load_weights(trainer.network, weights)
        return
    if once(checkpoint.exists):
        trainer.restore(read_weights(checkpoint))
    else:
        trainer.initialise()
        if start:
            start()
    done, saved = trainer.state.iteration, time.monotonic()
    ticks = study.track(range(done, trainer.steps), title, trainer.steps, done)

    @trainer.on(Events.ITERATION_STARTED)
    def tick() -> None:
        next(ticks)

    @trainer.on(Events.ITERATION_COMPLETED(every=LOG_EVERY))
    def save() -> None:
        nonlocal saved
        if is_first() and time.monotonic() - saved > SAVE_EVERY:
            write_weights(checkpoint, trainer.checkpoint())
            saved = time.monotonic()

    trainer.run()
    next(ticks, None)

    def keep() -> None:
        write_record(folder / "curve.json", {"curve": trainer.curve})
        write_weights(weights, {name: value.cpu() for name, value in trainer.network.state_dict().items()})
        checkpoint.unlink(missing_ok=True)

    once(keep)


class RoughStage:
    """Trains a network on the labels that the clicks alone give.

    Args:
        encoder: pretrained weights to start from: a name on the Hugging Face hub, a file, or "none".
    """

    name, title = "rough", "Rough network"
    after: Sequence[str] = ()

    def __init__(self, *, study: Study, labels: LabelTransform, trainer: Trainer, encoder: Any = "none") -> None:
        self.study, self.labels, self.trainer = study, labels, trainer
        self.encoder = None if encoder in (None, "none") else str(encoder)

    def run(self) -> None:
        """Do what is left of this stage."""
        study, settings = self.study, stage_settings(self.name)
        if self.encoder and Path(self.encoder).is_file():
            settings["encoder"] = f"{Path(self.encoder).name} {file_digest(Path(self.encoder))[:16]}"
        with study.open():
            folder = study.begin(self.name, settings, self.after)
            parts = {part: definition(part) for part in ("network_def", "inferer")}
            once(lambda: write_record(folder / "network.json", parts))
            if study.has_rough:
                self._prepare(ArrayCache(folder / "labels.bin"))
                train(study, folder, self.title, self.trainer, self._start)
            study.finish(self.name)
            self._conclude()

    def _prepare(self, store: ArrayCache) -> None:
        study, dataset, pixels = self.study, self.trainer.dataset, self.study.pixels

        def draw(stem: str) -> list[np.ndarray]:
            planes = [study.planes[number][1] for number in study.numbers[stem]]
            more = self._sources(stem)
            return [pack(self.labels.draw(p.window.size[::-1], p.annotation, *more(p))) for p in planes]

        cases = track(in_threads(draw, study.numbers), "Labelling", len(study.cases))
        once(lambda: None if store.exists() else store.write(array for arrays in cases for array in arrays))
        if isinstance(dataset, Crops):
            objects = {
                number: np.reshape([plane.annotation.objects[n].tilted_box.centre for n in plane.owned], (-1, 2))
                for number, (case, plane) in enumerate(study.planes)
                if case.stem not in study.held_out
            }
            dataset.prepare(pixels, store, objects, len(study.plan.labels))

    def _sources(self, stem: str) -> Callable[[Any], tuple[Any, ...]]:
        """What the labels of an image's plane are made from, besides its annotation."""
        return lambda plane: ()

    def _start(self) -> None:
        if self.encoder:
            load_encoder(self.trainer.network, self.encoder, colours=self.study.plan.colours)

    def _conclude(self) -> None:
        pass


class FineStage(RoughStage):
    """Trains a network on the refined masks, then writes the bundle and the report.

    Args:
        from_rough: start from the rough network, if that is the same network.
    """

    name, title, after = "fine", "Fine network", ("refine",)

    def __init__(self, *, from_rough: bool = True, **settings: Any) -> None:
        super().__init__(**settings)
        self.from_rough, study = from_rough, self.study
        if not has_background([case for case in study.cases if case.stem not in study.held_out]):
            raise BoxNetError(f"{study.clicks}: {NO_BACKGROUND}")

    def _sources(self, stem: str) -> Callable[[Any], tuple[list[Boundary]]]:
        found = read_boundaries(self.study, stem)
        return lambda plane: ([found[position].moved(plane.window.inward) for position in plane.positions],)

    def _start(self) -> None:
        rough, fine = (read_record(self.study.work(stage) / "network.json") for stage in ("rough", "fine"))
        if self.from_rough and rough["network_def"] == fine["network_def"]:
            load_weights(self.trainer.network, self.study.work("rough") / "weights.pt")
        else:
            super()._start()

    def _conclude(self) -> None:
        once(lambda: summarise(self.study, write_bundle(self.study), self.trainer.state.device))
