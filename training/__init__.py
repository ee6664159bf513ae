"""The three stages of a run, its folder, and the bundle that it writes."""

from boxnet.training.fine import FineStage
from boxnet.training.pixels import Pixels
from boxnet.training.refine import RefineStage
from boxnet.training.rough import RoughStage
from boxnet.training.run_folder import RunFolder, earlier_classes
from boxnet.training.schedule import (
    StepDown,
    WarmupAndDecay,
    boundary_steps,
    default_steps,
    rough_steps,
    steps_for_points,
)
from boxnet.training.transfer import earlier_model

__all__ = [
    "FineStage",
    "Pixels",
    "RefineStage",
    "RoughStage",
    "RunFolder",
    "StepDown",
    "WarmupAndDecay",
    "boundary_steps",
    "default_steps",
    "earlier_classes",
    "earlier_model",
    "rough_steps",
    "steps_for_points",
]
