"""The manual's commands and examples run as they are written, on generated images and with few steps."""

import re
import shlex
import shutil
from functools import partial
from pathlib import Path

import pytest
from monai import bundle

import boxnet.scripts
from boxnet.configs import CONFIGS
from boxnet.scripts import cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def text(page):
    return (ROOT / page).read_text("utf-8")


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text(page))


def commands(page, start):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").replace("$CONFIGS", CONFIGS.as_posix()).splitlines()
    return [shlex.split(line.removeprefix(start), comments=True) for line in lines if line.startswith(start)]


@pytest.fixture
def project(generated, tmp_path, monkeypatch):
    for name, source in {"images": "images", "clicks": "clicks", "new-images": "images", "new-masks": "masks"}.items():
        shutil.copytree(generated / source, tmp_path / name)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.mark.slow
def test_the_tutorial(project, capsys):
    for words in commands("docs/tutorial.md", "boxnet "):
        if words[0] != "annotate":  # the annotator's own tests open its window
            assert cli.main(words + ["--steps", "2", "--encoder", "none"] * (words[0] in ("fit", "label"))) == 0
    assert "Object Dice" in capsys.readouterr().out
    for name in re.findall(r"`([\w.]+)/?`", "".join(re.findall(r"(?m)^\| `.*?\|", text("docs/tutorial.md")))):
        assert (project / "run" / name).exists() or name == "evaluation.json"  # six images hold none out


@pytest.mark.slow
def test_the_python_examples(project, quick, monkeypatch):
    monkeypatch.setattr(boxnet.scripts, "fit", partial(boxnet.scripts.fit, **quick | {"steps": 30, "patch": 64}), False)
    names = {}
    for block in blocks("docs/python.md", "python"):
        exec(block, names)
    assert names["rings"][0].shape[1] == 2


@pytest.mark.slow
def test_the_bundle_commands_with_the_swapped_network(project, quick):
    (project / "swap.yaml").write_text("".join(blocks("docs/bundle.md", "yaml")))
    training, inference = (
        {key.removeprefix("--"): value for key, value in zip(words[::2], words[1::2], strict=True)}
        for words in commands("docs/bundle.md", "python -m monai.bundle run ")
    )
    bundle.run(**training | quick | {"config_file": [training["config_file"], "swap.yaml"]}, logging_file=False)
    bundle.run(**inference, logging_file=False)
    assert "BasicUNet" in (project / "run/bundle/configs/inference.yaml").read_text()
    assert len(list(project.glob("predicted/masks/*.png"))) == 6


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere_and_options_exist(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists(), target
    for name, *words in commands(page, "boxnet "):
        known = {word.rstrip("!?") for word in cli._COMMANDS[name][2].split()}
        assert set(re.findall(r"--[a-z-]+", " ".join(words))) <= known
