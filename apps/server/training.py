"""The train task, and the models that it leaves.

``RUN/trained/<time>`` holds each finished training. The newest of these and of ``RUN`` itself is served, so nothing
is ever overwritten, and a training that fails or is stopped changes nothing.
"""

import json
import logging
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from pathlib import Path
from threading import Thread
from typing import TYPE_CHECKING, Any

import psutil
from filelock import FileLock, Timeout
from monailabel.interfaces.tasks.train import TrainTask
from monailabel.utils.async_tasks.utils import processes

from boxnet.apps.server.study import Study
from boxnet.errors import BoxNetError

if TYPE_CHECKING:
    from boxnet.inference.model import Model
    from boxnet.inference.outliner import Outliner

logger = logging.getLogger(__name__)


class Models:
    """The served model, loaded when first needed and again whenever a newer one appears."""

    def __init__(self, run: Path, training_spacing: Sequence[float] | None = None) -> None:
        if run.exists() and not run.is_dir():
            raise BoxNetError(f"{run}: is not a folder")
        self.run, self.trained, self._training_spacing = run, run / "trained", training_spacing
        self._loaded: tuple[int, Path] | None = None
        self._model: Model | None = None
        self._refining: Future[Outliner] = Future()

    def newest(self) -> tuple[int, Path] | None:
        """When the model to serve was written, and its folder."""
        runs = [self.run, *self.trained.glob("[!.]*")]
        weights = [
            (file, run) for run in runs for home in (run, run / "bundle") for file in home.glob("models/model.pt")
        ]
        return max(((file.stat().st_mtime_ns, run) for file, run in weights), default=None)

    def model(self) -> Model | None:
        if (newest := self.newest()) and newest != self._loaded:
            from boxnet.inference.model import Model

            model = Model.load(newest[1], training_spacing=self._training_spacing)
            self._model, self._loaded, self._refining = model, newest, Future()
            Thread(target=_load_outliner, args=(model, self._refining), daemon=True).start()
        return self._model

    def outliner(self) -> Outliner | None:
        """The model's outliner, once that has loaded."""
        return self._refining.result() if self.model() and self._refining.done() else None


def _load_outliner(model: Model, result: Future[Outliner]) -> None:
    from boxnet.inference.outliner import Outliner

    try:
        result.set_result(Outliner(model))
    except BoxNetError as error:
        logger.warning("Outlines will not be refined: %s", error)


class Fit(TrainTask):
    """Runs ``boxnet fit``. MONAI Label calls this in a process of its own, and stops it by ending that."""

    def __init__(self, study: Study, models: Models, conf: Mapping[str, str]) -> None:
        super().__init__("Turn the stored clicks into masks, and train the segmentation model on them")
        self._study, self._models, self._encoder = study, models, conf.get("encoder")
        self._steps = _steps(conf.get("steps"))
        self._partial = models.trained / ".partial"

    def config(self) -> dict[str, Any]:
        return {"steps": self._steps}

    def stats(self) -> dict[str, Any]:
        """Progress as clients show it: in epochs, here each a hundredth of the job."""
        if not (running := list(processes("train").values())):
            return {"run": str(newest[1])} if (newest := self._models.newest()) else {}
        path, progress = self._partial / "progress.json", dict[str, Any](stage="starting", fraction=0)
        with suppress(OSError, psutil.Error):
            if path.stat().st_mtime > psutil.Process(running[0].pid).create_time():  # else a stopped training left it
                progress = json.loads(path.read_bytes())
        return {"stage": progress["stage"], "epoch": int(100 * progress["fraction"]), "total_epochs": 100}

    def __call__(self, request: Mapping[str, Any], datastore: Any) -> dict[str, Any]:
        command = [sys.executable, "-m", "boxnet", "fit", str(self._study.images), str(self._study.clicks)]
        command += ["--out", str(self._partial)]
        if steps := _steps(request.get("steps")) or self._steps:
            command += ["--steps", str(steps)]
        if self._encoder:
            command += ["--encoder", self._encoder]
        if not any(summary.labels for summary in self._study.summaries().values()):
            raise BoxNetError(f"{self._study.clicks}: holds no objects yet; click some first")
        self._models.trained.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self._models.trained / ".lock", timeout=0):
                if status := subprocess.run(command, stdin=subprocess.DEVNULL).returncode:
                    if status > 0:  # a killed training goes on next time, but a damaged one must not fail for ever
                        shutil.rmtree(self._partial, ignore_errors=True)
                    raise BoxNetError("training failed, so the served model is unchanged")
                run = self._partial.rename(self._models.trained / time.strftime("%Y%m%d-%H%M%S"))
        except Timeout:
            raise BoxNetError(f"{self._models.run}: another server is training into this folder") from None
        return {"run": str(run)}


def _steps(value: Any) -> int:
    """A number of steps, from a client's form or the command line. 0 leaves the choice to ``boxnet fit``."""
    if not str(value or 0).isdecimal():
        raise BoxNetError(f"steps must be a whole number, not {value!r}")
    return int(value or 0)
