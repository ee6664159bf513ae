"""What pyproject.toml promises."""

import json
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))


def test_a_wheel_holds_every_package():
    setuptools = SETTINGS["tool"]["setuptools"]
    found = {
        ".".join([name, *file.parent.relative_to(ROOT / folder).parts])
        for name, folder in setuptools["package-dir"].items()
        for file in (ROOT / folder).rglob("*.py")
    }
    assert found == set(setuptools["packages"])


def test_every_file_names_the_same_python():
    version = (ROOT / ".python-version").read_text().strip()
    assert SETTINGS["project"]["requires-python"].startswith(f">={version}")
    assert SETTINGS["tool"]["mypy"]["python_version"] == version
    assert SETTINGS["tool"]["ruff"]["target-version"] == f"py{version.replace('.', '')}"
    assert json.loads((ROOT / "bundle/configs/metadata.json").read_bytes())["python_version"] == version
    for file in ("README.md", "docs/bundle.md", "docs/code.md", ".ci/run"):
        assert f"Python {version}" in (ROOT / file).read_text("utf-8")
