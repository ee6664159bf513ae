"""Importing ITK so that it leaves the working directory alone."""

import os
from typing import Any


def import_itk() -> Any:
    """The ``itk`` module.

    While ITK loads a part of itself, for seconds, it changes to its own folder, and so breaks the relative paths of
    every other thread. Its wheels do not need that, and it passes over a folder that is not there.
    """
    import itkConfig

    itkConfig.swig_lib = os.devnull
    import itk

    return itk
