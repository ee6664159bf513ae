"""Which image to annotate next."""

import random
from collections.abc import Mapping
from typing import Any

from monailabel.interfaces.tasks.strategy import Strategy

from boxnet.apps.ranking import Ranking
from boxnet.apps.rounds import Rounds
from boxnet.apps.server.image_folder import ImageFolder

PATIENCE = 20.0  # seconds spent on scoring images in one request


class AnyImage(Strategy):
    """Offers each image that is not done once before any twice."""

    def __init__(self, folder: ImageFolder, description: str = "Any image that is not yet complete") -> None:
        super().__init__(description)
        self._folder, self._ranking = folder, Ranking(None, folder.open)

    def __call__(self, request: Mapping[str, Any], datastore: Any) -> dict[str, Any] | None:
        waiting = [name for name, summary in self._folder.summaries().items() if not summary.is_done]
        return self._choose(waiting) if waiting else None

    def _choose(self, names: list[str]) -> dict[str, Any]:
        return {"id": self._ranking.offer(names, random.choice)}


class LeastSure(AnyImage):
    """Scores are kept for as long as the model is."""

    def __init__(self, folder: ImageFolder, rounds: Rounds) -> None:
        super().__init__(folder, "The image that the model is least sure of; in order of name until there is a model")
        self._rounds = rounds

    def _choose(self, names: list[str]) -> dict[str, Any]:
        if (model := self._rounds.current()) is not self._ranking.service:
            self._ranking = Ranking(model, self._folder.open)
        self._ranking.score(names, PATIENCE)
        name, doubts = self._ranking.offer(names), self._ranking.doubts
        return {"id": name, "uncertainty": doubts[name]} if name in doubts else {"id": name}
