"""Running the bundle's configs, and checking their settings."""

import difflib
import inspect
import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any

import yaml
from monai.bundle import ConfigParser
from monai.bundle.utils import merge_kv

import boxnet.bundle
from boxnet.errors import BoxNetError, cause_of
from boxnet.files import read_bytes, read_json

BUNDLE = Path(boxnet.bundle.__file__).parent
CONFIGS = BUNDLE / "configs"
TRAINING = ("all", "rough", "refine", "fine")
# These say where and how a run happens, or stand for its data, which is recognised by its content.
_INCIDENTAL = {"config", "device", "earlier", "export", "folder", "plan", "study"}


class Parser(ConfigParser):
    """Knows which ``file`` to name when a setting is wrong: its last."""

    file = ""


@cache
def shipped(name: str) -> dict[str, Any]:
    """One of the bundle's configs, as it is shipped."""
    return yaml.safe_load((CONFIGS / f"{name}.yaml").read_bytes())


def references(value: Any) -> set[str]:
    """The top-level ids that a config, or a part of one, refers to."""
    if isinstance(value, dict | list):
        return set().union(*map(references, value.values() if isinstance(value, dict) else value))
    return set(re.findall(r"[@%](\w+)", value)) if isinstance(value, str) else set()


class Config:
    """A config that is running. It tells a stage what it is made from, and what to write into the trained bundle."""

    def __init__(self, parser: ConfigParser) -> None:
        self._parser, self._content = parser, parser.get()

    def settings_of(self, *ids: str) -> dict[str, Any]:
        """Some parts and all that they refer to, as plain values with the references unresolved."""
        keys = set(ids)
        while more := references([self._content[key] for key in keys]) & set(self._content) - keys - _INCIDENTAL:
            keys |= more
        return yaml.safe_load(yaml.safe_dump({key: _plain(self._content[key]) for key in sorted(keys)}))

    def parts(self, *ids: str) -> dict[str, Any]:
        """Some parts, with each reference replaced by its value, so that they stand alone beside a ``plan``."""
        return {"imports": self._content["imports"]} | {id: self._alone(id) for id in ids}

    def spatial_dims(self) -> int | None:
        """Those of a network or an encoder that the user names. None for the default ones, which follow the data."""
        network, usual = self._content["network_def"], shipped("all")
        if not isinstance(network, dict) or network.get("_target_") != usual["network_def"]["_target_"]:
            return 3 if isinstance(network, dict) and network.get("spatial_dims") == 3 else 2
        return None if self._content["encoder"] in (usual["encoder"], "none", None) else 2

    def run_over(self, name: str) -> None:
        """Run another of the bundle's configs with this one's settings."""
        folder = Path(str(self._content.get("bundle_root") or BUNDLE)) / "configs"
        own = {key: value for key, value in self._content.items() if key not in ("config", "initialize", "run")}
        own["+imports"] = [line for line in own.pop("imports") if line not in shipped(name)["imports"]]
        run([folder / f"{name}.yaml"], own)

    def _alone(self, id: str) -> Any:
        value = self._parser[id]
        if isinstance(value, dict):
            return {key: self._alone(f"{id}::{key}") for key in value}
        if isinstance(value, list):
            return [self._alone(f"{id}::{n}") for n in range(len(value))]
        if references(value) == {"plan"} and not id.startswith("network_def"):  # which MONAI's exports build alone
            return value
        if isinstance(value, str) and value.startswith("@"):
            return self._alone(value[1:].replace("#", "::"))
        if isinstance(value, str) and value.startswith("$"):
            result = self._parser.get_parsed_content(id)
            return _plain(result) if isinstance(result, str | int | float | list | tuple | None) else value
        return _plain(value)


def check_settings(name: str) -> Config:
    """Refuse any id in the running config ``name`` that nothing reads. MONAI would silently accept a misspelt one.

    Trained bundles name this function. MONAI offers an expression no way to its parser but the call stack.
    """
    if getattr(sys.modules["__main__"].__spec__, "name", "") == "monai.bundle.__main__":
        sys.excepthook = _short_error
    frame = inspect.currentframe()
    while frame and not isinstance(frame.f_locals.get("self"), ConfigParser):
        frame = frame.f_back
    if frame is None:
        raise RuntimeError("only a config's expression can call this")
    config, usual = frame.f_locals["self"].get(), shipped("all" if name in TRAINING else name)
    known = {"_meta_", "finalize", *usual, *references(config)}
    unknown = [(key, known) for key in config if _top(key) not in known]
    if "train" in config and "train" in usual:
        own = {f"train#{key}" for key in usual["train"]}
        unknown += [(f"train#{key}", own) for key in config["train"] if f"train#{key}" not in own]
    for key, choices in unknown:
        guess = difflib.get_close_matches(str(key), choices, 1)
        raise BoxNetError(f"{name}.yaml has no setting {key!r}" + (f"; did you mean {guess[0]!r}?" if guess else ""))
    return Config(frame.f_locals["self"])


def _top(id: Any) -> str:
    """The top-level part of an id such as ``loss#dice`` or ``+loss``."""
    return re.split("#|::", str(id).removeprefix("+"))[0]


def _users_part(error: BaseException, file: str, *, setting: bool = False) -> BoxNetError | None:
    """MONAI wraps every error that a config meets. This is the one line, if it is ours or that of a bad setting."""
    if cause := cause_of(error):
        return cause
    chain = [error]
    while chain[-1].__cause__:
        chain.append(chain[-1].__cause__)
    if setting or any(re.match("Failed to instantiate|Cannot locate|the referring item", str(link)) for link in chain):
        return BoxNetError(f"{file}: a setting is wrong: {_first_line(chain[-1])}")
    return None


def _first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0] or type(error).__name__


def _short_error(kind: type[BaseException], error: BaseException, trace: Any) -> None:
    if cause := _users_part(error, "--config_file"):
        print(cause, file=sys.stderr)
    else:
        sys.__excepthook__(kind, error, trace)


def _plain(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return value if isinstance(value, str | int | float | None) else str(value)


def build(parts: Mapping[str, Any], id: str, plan: Any) -> Any:
    """The object that one of ``Config.parts`` describes."""
    return ConfigParser({**parts, "plan": plan}).get_parsed_content(id)


def parse(files: Sequence[Path], overrides: Mapping[str, Any]) -> Parser:
    """Configs laid over each other, then ``overrides``; initialised as ``python -m monai.bundle run`` would."""
    parser = Parser()
    parser.file = files[-1].name if files[-1].parent == CONFIGS else str(files[-1])
    parser.read_config(_read(files[0]))
    for key, value in [*(pair for path in files[1:] for pair in _read(path).items()), *overrides.items()]:
        try:
            if _top(key) in parser.get():
                merge_kv(parser, key, value)
            else:
                parser.get()[key] = value
        except LookupError, TypeError, ValueError:
            raise BoxNetError(f"{files[0].name} has no setting {key!r}") from None
    resolve(parser, "initialize")
    return parser


def run(files: Sequence[Path], overrides: Mapping[str, Any]) -> None:
    """``parse``, and run. Stages are built first, so that a fault in their settings is told from one in the run."""
    parser = parse(files, overrides)
    for id in (*(stage for stage in TRAINING if stage in parser.get()), "run"):
        resolve(parser, id)


def _read(path: Path) -> dict[str, Any]:
    try:
        content = yaml.safe_load(read_bytes(path)) if path.suffix.lower() != ".json" else read_json(path)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise BoxNetError(f"{path}: cannot be read as a config ({' '.join(str(error).split())[:160]})") from None
    if not isinstance(content, dict | None):
        raise BoxNetError(f"{path}: a config holds settings as 'name: value'")
    return {str(key): value for key, value in (content or {}).items()}


def resolve(parser: Parser, id: str) -> Any:
    """The value of one id. All but "run" only put things together, so whatever fails in them is due to a setting."""
    if id not in parser.get():
        raise BoxNetError(f"{parser.file}: lacks {id!r}; is it cut short?")
    try:
        return parser.get_parsed_content(id)
    except Exception as error:  # a config may run any code
        if cause := _users_part(error, parser.file, setting=id != "run"):
            raise cause from None
        raise
