"""What users run: the commands, the stages that the bundle's configs name, and trained models.

Names load on first use, so that a command pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "configs": ["check_settings", "run_stages"],
    "datasets.plan": ["Plan"],
    "datasets.samplers": ["Crops", "Strips"],
    "inference.model": ["Model"],
    "inference.outliner": ["Outliner"],
    "inference.prediction": ["ImageFiles", "Predictor"],
    "networks.processes": ["join_processes"],
    "scripts.commands": ["check", "fit", "label", "predict", "score"],
    "scripts.evaluation": ["evaluate"],
    "scripts.importing": ["import_annotations"],
    "training.refinement": ["RefineStage"],
    "training.stages": ["FineStage", "RoughStage", "default_steps"],
    "training.study": ["Study"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"boxnet.{_HOMES[name]}"), name)
