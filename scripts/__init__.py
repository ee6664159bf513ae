"""What users run: the commands, the stages that the bundle's configs name, and trained models.

Names load on first use, so that a command pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "batches": ["Crops", "Strips"],
    "commands": ["check", "fit", "label", "predict", "score"],
    "configs": ["check_settings", "run_stages"],
    "evaluation": ["evaluate"],
    "importing": ["import_annotations"],
    "model": ["Model"],
    "outliner": ["Outliner"],
    "parallel": ["join_processes"],
    "plan": ["Plan"],
    "prediction": ["ImageFiles", "Predictor"],
    "refinement": ["RefineStage"],
    "study": ["Study"],
    "training": ["FineStage", "RoughStage", "default_steps"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
