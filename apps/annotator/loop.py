"""The annotator's rounds: training in another process, taking up each new model, and choosing the next image."""

import sys
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path

from boxnet.apps.model import ModelService
from boxnet.apps.ranking import Ranking
from boxnet.apps.rounds import Progress, Rounds
from boxnet.apps.training import Job, Training
from boxnet.errors import BoxNetError
from boxnet.imaging import Image

RANKING_SECONDS = 10.0  # spent on scoring images for each press of Next
_LOADING = Progress(stage="Loading the model", fraction=1)


class Loop:
    """Nothing here waits, except for a model that is there at the start. Call ``poll`` often.

    Attributes:
        model: the newest that has been loaded.
        scores: of the earlier models, oldest first.
    """

    def __init__(self, job: Job, open_image: Callable[[str], Image]) -> None:
        self.job, self._open = job, open_image
        _keep_triton_from_mesa()
        self.rounds = Rounds(job.run, job.device, job.training_spacing)
        self.model, self.scores = self.rounds.current(), self.rounds.scores()
        self._training: Training | None = None
        self._loading: Future[ModelService | None] | None = None
        self._ranking = Ranking(self.model, open_image)
        self._scorings: list[Future[None]] = []  # with the present model
        self._is_wanted = True
        self._loader, self._scorer = ThreadPoolExecutor(1), ThreadPoolExecutor(1)

    def progress(self) -> Progress | None:
        """That of the training, if one is under way."""
        return self._training.progress() if self._training else _LOADING if self._loading else None

    def train(self) -> None:
        """Start a round."""
        if self._training or self._loading:
            raise BoxNetError("A training is under way. Wait for it, or press Cancel.")
        _keep_triton_from_mesa()  # the window is open by now, and the new model may be this process's first
        self._is_wanted = False  # the ranking is about to be outdated, and training needs the processor
        self._training = Training(self.job)

    def cancel(self) -> None:
        """Stop the training, if there is one."""
        if self._training:
            self._training.cancel()
            self._training, self._loading = None, self._loader.submit(self.rounds.current)  # it may just have ended

    def poll(self) -> bool:
        """Whether there is a new model. Raises, once, the cause of a training's failure."""
        if (training := self._training) and not training.is_running:
            self._training = None
            training.wait()
            self._loading = self._loader.submit(self.rounds.current)
        if not (self._loading and self._loading.done()):
            return False
        loading, self._loading = self._loading, None
        if loading.result() is self.model:
            return False
        self.model, self.scores = loading.result(), self.rounds.scores()
        self._ranking, self._scorings = Ranking(self.model, self._open), []
        return True

    def rank(self, names: Sequence[str]) -> None:
        """Have the model look at more of these images, unless it is doing so."""
        self._is_wanted = True
        if self.model and all(map(Future.done, self._scorings)):
            work = self._scorer.submit(self._ranking.score, names, RANKING_SECONDS, lambda: self._is_wanted)
            self._scorings.append(work)

    def next_image(self, names: Sequence[str]) -> str | None:
        """The one in which clicks will help most, or None until the model has had its first look at them."""
        return self._ranking.offer(names) if all(map(Future.done, self._scorings[:1])) else None

    def close(self) -> None:
        """Stop all work. The next training resumes an unfinished one."""
        self._is_wanted = False
        if self._training:
            self._training.cancel()
            self._training = None


def _keep_triton_from_mesa() -> None:
    """On Linux, importing Triton crashes a process in which Mesa's OpenGL has loaded its own LLVM.

    PyTorch imports Triton if it can. It needs it only to compile, and does without.
    """
    libraries = Path("/proc/self/maps")
    if libraries.exists() and b"libLLVM" in libraries.read_bytes():
        sys.modules.setdefault("triton", None)  # type: ignore[arg-type]
