"""The models of a RUN folder, one for each round of training.

``RUN/trained/<time>`` holds each finished round. The newest of these and of ``RUN`` itself is used, so nothing is ever
overwritten, and a training that fails or is stopped changes nothing.
"""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from pydantic import BaseModel, ValidationError

from boxnet.apps.model import ModelService
from boxnet.errors import BoxNetError
from boxnet.files import read_json

RECORD = "round.json"


class Score(BaseModel):
    """A model's object Dice on the images that were finished after it was trained, and their number."""

    dice: float
    images: int


class Round(BaseModel):
    """What a round records: the images that were finished when it began, and the score of the model before it."""

    finished: list[str]
    previous: Score | None = None


class Progress(BaseModel):
    """Of a training, as ``progress.json`` has it."""

    stage: str = "Starting"
    fraction: float = 0


class Rounds:
    """The models in a RUN folder, which need not exist yet. The newest is loaded when first needed."""

    def __init__(self, run: Path, device: str = "auto", training_spacing: Sequence[float] | None = None) -> None:
        if run.exists() and not run.is_dir():
            raise BoxNetError(f"{run}: is not a folder")
        if device != "auto":  # refuse a wrong one now, not at the first training
            from boxnet.networks.devices import pick_device

            pick_device(device)
        self.run, self.device, self.training_spacing = run.absolute(), device, training_spacing
        self.trained = self.run / "trained"
        self.partial = self.trained / ".partial"
        self._load = lru_cache(1)(lambda written, folder: ModelService(folder, device, training_spacing))

    def newest(self) -> tuple[int, Path] | None:
        """When the model to use was written, and its folder."""
        runs = [self.run, *self.trained.glob("[!.]*")]
        weights = [
            (file, run) for run in runs for home in (run, run / "bundle") for file in home.glob("models/model.pt")
        ]
        return max(((file.stat().st_mtime_ns, run) for file, run in weights), default=None)

    def current(self) -> ModelService | None:
        """The model to use, if there is one."""
        return self._load(*newest) if (newest := self.newest()) else None

    def scores(self) -> list[Score]:
        """Those that the rounds have recorded, oldest first."""
        records = map(read_round, sorted(self.trained.glob("[!.]*")))
        return [record.previous for record in records if record and record.previous]

    def progress(self, began: float) -> Progress:
        """How far the training is that ``began`` at a given time. A stopped one may have left an older file."""
        path = self.partial / "progress.json"
        with suppress(OSError, BoxNetError, ValidationError):
            if path.stat().st_mtime > began:
                return Progress.model_validate(read_json(path))
        return Progress()


def read_round(run: Path) -> Round | None:
    """The record of a round. None for a RUN that ``boxnet fit`` made, or a damaged one."""
    with suppress(BoxNetError, ValidationError):
        return Round.model_validate(read_json(run / RECORD))
    return None
