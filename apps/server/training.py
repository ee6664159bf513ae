"""The train task, and the models that it leaves.

``RUN/trained/<time>`` holds each finished training. The newest of these and of ``RUN`` itself is served, so nothing
is ever overwritten, and a training that fails or is stopped changes nothing.
"""

import json
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import psutil
from filelock import FileLock, Timeout
from monailabel.interfaces.tasks.train import TrainTask
from monailabel.utils.async_tasks.utils import processes

from boxnet.apps.model import ModelService
from boxnet.apps.server.image_folder import ImageFolder
from boxnet.errors import BoxNetError
from boxnet.networks.devices import pick_device

_RENAME_TRIES = 50


class Models:
    """The models in a RUN folder. The newest is served, and is loaded when first needed."""

    def __init__(self, run: Path, device: str = "auto", training_spacing: Sequence[float] | None = None) -> None:
        if run.exists() and not run.is_dir():
            raise BoxNetError(f"{run}: is not a folder")
        pick_device(device)  # refuse a wrong one now, not at the first training
        self.run, self.trained, self.device = run, run / "trained", device
        self._load = lru_cache(1)(lambda written, folder: ModelService(folder, device, training_spacing))

    def newest(self) -> tuple[int, Path] | None:
        """When the model to serve was written, and its folder."""
        runs = [self.run, *self.trained.glob("[!.]*")]
        weights = [
            (file, run) for run in runs for home in (run, run / "bundle") for file in home.glob("models/model.pt")
        ]
        return max(((file.stat().st_mtime_ns, run) for file, run in weights), default=None)

    def current(self) -> ModelService | None:
        """The model to serve, if there is one."""
        return self._load(*newest) if (newest := self.newest()) else None


class Fit(TrainTask):
    """Runs ``boxnet fit``. MONAI Label calls this in a process of its own, and stops it by ending that."""

    def __init__(self, folder: ImageFolder, models: Models, conf: Mapping[str, str]) -> None:
        super().__init__("Turn the stored clicks into masks, and train the segmentation model on them")
        self._folder, self._models, self._encoder = folder, models, conf.get("encoder")
        self._steps = _steps(conf.get("steps"))
        self._partial = models.trained / ".partial"

    def config(self) -> dict[str, Any]:
        return {"steps": self._steps}

    def stats(self) -> dict[str, Any]:
        """Progress as clients show it: in epochs, here each a hundredth of the job."""
        if not (running := list(processes("train").values())):
            return {"run": str(newest[1])} if (newest := self._models.newest()) else {}
        path, progress = self._partial / "progress.json", dict[str, Any](stage="starting", fraction=0)
        with suppress(OSError, ValueError, psutil.Error):
            if path.stat().st_mtime > psutil.Process(running[0].pid).create_time():  # else a stopped training left it
                progress = json.loads(path.read_bytes())
        return {"stage": progress["stage"], "epoch": int(100 * progress["fraction"]), "total_epochs": 100}

    def __call__(self, request: Mapping[str, Any], datastore: Any) -> dict[str, Any]:
        clicks = self._folder.clicks.folder
        command = [sys.executable, "-m", "boxnet", "fit", str(self._folder.images), str(clicks)]
        command += ["--out", str(self._partial), "--device", self._models.device]
        if steps := _steps(request.get("steps")) or self._steps:
            command += ["--steps", str(steps)]
        if self._encoder:
            command += ["--encoder", self._encoder]
        if not any(summary.labels for summary in self._folder.summaries().values()):
            raise BoxNetError(f"{clicks}: holds no objects yet; click some first")
        self._models.trained.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(self._models.trained / ".lock", timeout=0):
                if subprocess.run(command, stdin=subprocess.DEVNULL).returncode:
                    raise BoxNetError("training failed, so the served model is unchanged; train again to resume it")
                run = _rename(self._partial, self._models.trained / time.strftime("%Y%m%d-%H%M%S"))
        except Timeout:
            raise BoxNetError(f"{self._models.run}: another server is training into this folder") from None
        return {"run": str(run)}


def _rename(folder: Path, target: Path) -> Path:
    """Windows refuses to rename a folder while a file in it is open, as ``progress.json`` is whenever it is read."""
    for _ in range(_RENAME_TRIES):
        with suppress(PermissionError):
            return folder.rename(target)
        time.sleep(0.1)
    return folder.rename(target)


def _steps(value: Any) -> int:
    """A number of steps, from a client's form or the command line. 0 leaves the choice to ``boxnet fit``."""
    if not str(value or 0).isdecimal():
        raise BoxNetError(f"steps must be a whole number, not {value!r}")
    return int(value or 0)
