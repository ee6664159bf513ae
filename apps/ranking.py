"""Which image to annotate next: the one in which clicks will help most."""

import logging
import random
import time
from collections.abc import Callable, Sequence

from boxnet.apps.model import ModelService
from boxnet.errors import BoxNetError
from boxnet.imaging import Image

logger = logging.getLogger(__name__)


class Ranking:
    """Offers images by how unsure a model is of them, or in their order if there is none.

    Each is offered once before any is offered twice, so that a user can pass over one.

    Attributes:
        doubts: the model's uncertainty on each image that has been scored; -1 where it failed.
    """

    def __init__(self, service: ModelService | None, open_image: Callable[[str], Image]) -> None:
        self.service, self._open = service, open_image
        self.doubts: dict[str, float] = {}
        self._offered: set[str] = set()

    def score(self, names: Sequence[str], seconds: float, is_wanted: Callable[[], bool] = lambda: True) -> None:
        """Score more of these images, for a limited time. A large folder is covered over several calls."""
        deadline = time.monotonic() + seconds
        for name in random.sample(names, len(names)):
            if self.service and name not in self.doubts and time.monotonic() < deadline and is_wanted():
                try:
                    self.doubts[name] = float(self.service.model.uncertainty(self._open(name)))
                except BoxNetError as error:
                    logger.warning("%s", error)
                    self.doubts[name] = -1.0

    def offer(self, names: Sequence[str], choose: Callable[[list[str]], str] | None = None) -> str:
        """The next of these images: the most doubtful, or the one that ``choose`` picks."""
        if self._offered.issuperset(names):
            self._offered.clear()
        fresh = [name for name in names if name not in self._offered]
        name = choose(fresh) if choose else max(fresh, key=lambda name: self.doubts.get(name, -0.5))
        self._offered.add(name)
        return name
