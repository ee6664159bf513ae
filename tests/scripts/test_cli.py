import inspect
import json
import subprocess
import sys
from pkgutil import resolve_name

import pytest

from boxnet.configs import TRAINING, shipped
from boxnet.scripts import cli


def boxnet(*words):
    return cli.main([str(word) for word in words])


@pytest.mark.parametrize("command", cli._COMMANDS)
def test_every_option_reaches_a_parameter_or_a_setting(command):
    def value(option):
        return cli._ARGUMENTS[option].get("choices", "x")[0]

    words = [word for word in cli._COMMANDS[command][2].split() if word[-1] == "!" or word[:2] != "--"]
    line = [part for word in words for part in ([word[:-1], value(word[:-1])] if word[-1] == "!" else ["x"])]
    arguments = vars(cli._parser().parse_args([command, *line]))
    parameters = set(inspect.signature(resolve_name(arguments.pop("function"))).parameters)
    training = {"recipe", "config", "folds"}.union(*map(shipped, TRAINING))
    passed_on = {
        "predict": shipped("inference"),
        "evaluate": inspect.signature(resolve_name("boxnet.scripts:evaluate")).parameters,
    } | dict.fromkeys(["demo", "label", "fit"], training)
    assert set(arguments) <= parameters | set(passed_on.get(command, ()))


def test_help_and_check_load_no_heavy_library(generated):
    code = "import sys; from boxnet.scripts.cli import main; print('numpy' in sys.modules); main(sys.argv[1:]);"
    code += "print({'torch', 'monai', 'itk', 'maxflow'} & set(sys.modules))"
    command = [sys.executable, "-c", code, "check", generated / "images", generated / "clicks"]
    before, summary, after = subprocess.run(command, capture_output=True, text=True).stdout.splitlines()
    assert (before, after) == ("False", "set()")
    assert summary.startswith("No problems: 6 images")


def test_simulate_label_and_evaluate_follow_one_another(own, tmp_path, capsys):
    clicks, out = tmp_path / "clicks", tmp_path / "out"
    assert boxnet("simulate", own / "masks", "--out", clicks) == 0
    assert boxnet("label", own / "images", clicks, "--out", out, "--steps", 1, "--seed", 0, "--encoder", "none") == 0
    capsys.readouterr()
    assert boxnet("evaluate", out, own / "masks", "--json") == 0
    assert json.loads(capsys.readouterr().out)["mean_iou"] > 0.8
    assert json.loads((out / "progress.json").read_bytes())["fraction"] == 1
    assert (out / "report.html").exists() and not (out / "bundle").exists()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("check nowhere own/clicks", "nowhere: no such file or folder"),
        ("check own/images own/masks", "holds no clicks files"),
        ("check own/images own/clicks --spacing 0", "spacing: needs one to three sizes"),
        ("fit own/images --out run", "CLICKS, --masks or both"),
        ("fit own/images own/clicks --out run --device gpu", "device 'gpu'"),
        ("fit own/images own/clicks --out run --config nowhere.yaml", "nowhere.yaml: No such file"),
        ("fit own/images own/clicks --out run --holdout nowhere.txt", "nowhere.txt: "),
        ("fit own/images own/clicks --out run --patient (", "patient pattern '('"),
        ("fit own/images own/clicks --out run --patient $#", "the patient pattern '$#' finds nothing"),
        ("predict own own/images --out run", "own: holds no trained model"),
    ],
)
def test_bad_input_is_one_line_and_writes_nothing(own, monkeypatch, capsys, line, message):
    monkeypatch.chdir(own.parent)
    assert boxnet(*line.split()) == 1
    (error,) = capsys.readouterr().err.splitlines()
    assert message in error
    assert not (own.parent / "run").exists()


def test_ctrl_c_says_how_to_go_on(own, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr("boxnet.networks.Trainer._iteration", interrupt)
    assert boxnet("fit", own / "images", own / "clicks", "--out", own.parent / "run", "--encoder", "none") == 130
    assert "same command again" in capsys.readouterr().err
