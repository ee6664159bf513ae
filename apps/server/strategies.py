"""Which image to annotate next."""

import logging
import random
import time
from collections.abc import Mapping
from typing import Any

from monailabel.interfaces.tasks.strategy import Strategy

from boxnet.apps.server.image_folder import ImageFolder
from boxnet.apps.server.training import Models
from boxnet.errors import BoxNetError

logger = logging.getLogger(__name__)

PATIENCE = 20.0  # seconds spent on scoring images in one request


class AnyImage(Strategy):
    """Offers each image that is not done once before any twice, so that a user can pass over one."""

    def __init__(self, folder: ImageFolder, description: str = "Any image that is not yet complete") -> None:
        super().__init__(description)
        self._folder = folder
        self._offered: set[str] = set()

    def __call__(self, request: Mapping[str, Any], datastore: Any) -> dict[str, Any] | None:
        waiting = [name for name, summary in self._folder.summaries().items() if not summary.is_done]
        if self._offered.issuperset(waiting):
            self._offered.clear()
        if not waiting:
            return None
        choice = self._choose([name for name in waiting if name not in self._offered])
        self._offered.add(choice["id"])
        return choice

    def _choose(self, names: list[str]) -> dict[str, Any]:
        return {"id": random.choice(names)}


class LeastSure(AnyImage):
    """Scores are kept for as long as the model is, so a large folder is covered over several requests."""

    def __init__(self, folder: ImageFolder, models: Models) -> None:
        super().__init__(folder, "The image that the model is least sure of; in order of name until there is a model")
        self._models = models
        self._scorer: object = None
        self._scores: dict[str, float] = {}

    def __call__(self, request: Mapping[str, Any], datastore: Any) -> dict[str, Any] | None:
        if (model := self._models.current()) is not self._scorer:
            self._scorer, self._scores, self._offered = model, {}, set()
        return super().__call__(request, datastore)

    def _choose(self, names: list[str]) -> dict[str, Any]:
        if (service := self._models.current()) is None:
            return {"id": names[0]}
        deadline = time.monotonic() + PATIENCE
        for name in random.sample(names, len(names)):
            if name not in self._scores and time.monotonic() < deadline:
                try:
                    self._scores[name] = float(service.model.uncertainty(self._folder.open(name)))
                except BoxNetError as error:
                    logger.warning("%s", error)
                    self._scores[name] = -1.0
        name = max((name for name in names if name in self._scores), key=self._scores.__getitem__)
        return {"id": name, "uncertainty": self._scores[name]}
