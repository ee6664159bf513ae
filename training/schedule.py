"""How long each network trains, and how its learning rate changes meanwhile."""

from dataclasses import dataclass
from typing import Any

from boxnet.datasets.earlier import Earlier
from boxnet.datasets.study import Study
from boxnet.errors import BoxNetError
from boxnet.networks.devices import has_bfloat16, pick_device
from boxnet.parallel import once

STEPS, FLOAT32_STEPS = 3600, 2400
QUICK_SHARE, FURTHER_SHARE = 0.2, 0.08  # of those steps: for a first model, and for one that goes on from another


def default_steps(device: Any = "auto", quick: bool = False, earlier: Earlier | None = None) -> int:
    """How long the fine network trains: so that a whole run takes two cores under ten minutes, with bfloat16 or not."""
    chosen, share = pick_device(device), FURTHER_SHARE if earlier else QUICK_SHARE if quick else 1
    return round(share * once(lambda: FLOAT32_STEPS if chosen.type == "cpu" and not has_bfloat16(chosen) else STEPS))


def check_steps(steps: Any, least: int = 1) -> int:
    """``steps``, if that is a number of steps."""
    if not isinstance(steps, int) or steps < least:
        raise BoxNetError(f"steps: needs a whole number from {least}, not {steps!r}")
    return steps


def rough_steps(steps: int, study: Study) -> int:
    """The rough network's, beside the fine network's ``steps``. With more, it learns the outlines' errors by heart.

    It decides a solid's surface, but adds little to an outline. An earlier model that knows every class needs none.
    """
    if study.earlier and study.plan.labels == study.earlier.plan.labels:
        return 0
    return max(check_steps(steps) // (3 if study.has_solids else 8), 1)


def boundary_steps(steps: int) -> int:
    """The most that the boundary network takes, beside the fine network's ``steps``."""
    return max(check_steps(steps) // 3, 1)


def steps_for_points(points: int) -> int:
    """The most steps that so many known boundary points bear without overfitting."""
    return 200 + points


@dataclass(frozen=True, kw_only=True)
class WarmupAndDecay:
    """A factor on the learning rate that rises from 0 to 1, stays, and falls to 0. Spans are shares of training."""

    warmup: float = 0.05
    decay: float = 0.7

    def __call__(self, done: float) -> float:
        return min(done / self.warmup, 1, (1 - done) / self.decay)


@dataclass(frozen=True, kw_only=True)
class StepDown:
    """A factor on the learning rate that is 1, and then ``factor`` once the share ``at`` of training is done."""

    at: float
    factor: float

    def __call__(self, done: float) -> float:
        return 1 if done < self.at else self.factor
