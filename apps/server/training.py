"""MONAI Label's train task, round the training job."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import psutil
from monailabel.interfaces.tasks.train import TrainTask
from monailabel.utils.async_tasks.utils import processes

from boxnet.apps.rounds import Progress, Rounds
from boxnet.apps.server.image_folder import ImageFolder
from boxnet.apps.training import Job, Training
from boxnet.errors import BoxNetError


class Fit(TrainTask):
    """Does a round of training. MONAI Label calls this in a process of its own, and stops it by ending that."""

    def __init__(self, folder: ImageFolder, rounds: Rounds, conf: Mapping[str, str]) -> None:
        super().__init__("Train the segmentation model on the stored clicks, going on from the last one")
        self._folder, self._rounds, self._encoder = folder, rounds, conf.get("encoder")
        self._steps = _steps(conf.get("steps"))

    def config(self) -> dict[str, Any]:
        return {"steps": self._steps, "afresh": False}

    def stats(self) -> dict[str, Any]:
        """Progress as clients show it: in epochs, here each a hundredth of the job. The metric is the last score."""
        scores = [score.dice for score in self._rounds.scores()]
        metrics = {"best_metric": scores[-1], "scores": scores} if scores else {}
        if not (running := list(processes("train").values())):
            return {"run": str(newest[1])} | metrics if (newest := self._rounds.newest()) else {}
        progress = Progress()
        with suppress(psutil.Error):
            progress = self._rounds.progress(psutil.Process(running[0].pid).create_time())
        return {"stage": progress.stage, "epoch": int(100 * progress.fraction), "total_epochs": 100} | metrics

    def __call__(self, request: Mapping[str, Any], datastore: Any) -> dict[str, Any]:
        clicks, rounds = self._folder.clicks.folder, self._rounds
        if not any(summary.labels for summary in self._folder.summaries().values()):
            raise BoxNetError(f"{clicks}: holds no objects yet; click some first")
        job = Job(
            images=self._folder.images,
            clicks=clicks,
            run=rounds.run,
            device=rounds.device,
            training_spacing=rounds.training_spacing and tuple(rounds.training_spacing),
            steps=_steps(request.get("steps")) or self._steps or None,
            encoder=self._encoder,
            afresh=request.get("afresh") is True,
        )
        Training(job).wait()
        return {"run": str(newest[1])} if (newest := rounds.newest()) else {}


def _steps(value: Any) -> int:
    """A number of steps, from a client's form or the command line. 0 leaves the choice to ``boxnet fit``."""
    if not str(value or 0).isdecimal():
        raise BoxNetError(f"steps must be a whole number, not {value!r}")
    return int(value or 0)
