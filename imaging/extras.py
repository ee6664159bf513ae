"""Libraries that come with an extra."""

from importlib import import_module
from importlib.util import find_spec
from typing import Any

from boxnet.errors import BoxNetError


def require(module: str, extra: str, what: str) -> Any:
    """Import ``module``, or raise with the command that installs the ``extra`` that ``what`` needs."""
    if not find_spec(module):
        raise BoxNetError(f'{what} needs an extra. In BoxNet\'s source folder, run: pip install ".[{extra}]"')
    return import_module(module)
