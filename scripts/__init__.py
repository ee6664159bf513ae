"""What users run: the commands, trained models, and the other names that the manual and trained bundles use.

Names load on first use, so that a command pays only for the libraries that it needs.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    "configs": ["check_settings"],
    "datasets.plan": ["Plan"],
    "inference.model": ["Model"],
    "inference.prediction": ["ImageFiles"],
    "inference.refiner": ["Outliner"],
    "networks.processes": ["join_processes"],
    "scripts.commands": ["check", "fit", "label", "predict", "score"],
    "scripts.evaluation": ["evaluate"],
    "scripts.importing": ["import_annotations"],
    "scripts.prediction": ["Predictor"],
    "scripts.stages": ["run_stages"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"boxnet.{_HOMES[name]}"), name)
