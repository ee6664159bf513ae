"""Stage 1: the rough network."""

from collections.abc import Callable

from boxnet.datasets.cases import Case
from boxnet.datasets.planes import Plane
from boxnet.training.network_stage import NetworkStage


class RoughStage(NetworkStage):
    """Trains a network on the labels that the clicks alone give. With no known background, it trains none."""

    name, title = "rough", "Rough network"

    def _label_sources(self, case: Case) -> Callable[[Plane], tuple[()]]:
        return lambda plane: ()
