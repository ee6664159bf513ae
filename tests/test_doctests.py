import doctest
import importlib
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MODULES = sorted(
    ".".join(["boxnet", *path.relative_to(ROOT).with_suffix("").parts]).replace("boxnet.core", "boxnet")
    for package in ROOT.glob("[!.]*/__init__.py")
    for path in package.parent.rglob("*.py")
    if ">>>" in path.read_text("utf-8")
)


def test_the_search_for_examples_finds_them():
    assert {"boxnet.graphsearch.search", "boxnet.ledger"} <= set(MODULES)


@pytest.mark.parametrize("name", MODULES)
def test_the_examples_in_docstrings(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert not doctest.testmod(importlib.import_module(name)).failed
