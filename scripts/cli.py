"""The ``boxnet`` command. It imports nothing heavy until a command runs."""

import argparse
import atexit
import gc
import io
import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from boxnet import __version__
from boxnet.errors import BoxNetError, cause_of
from boxnet.settings import as_spacing


def _whole(least: int) -> Callable[[str], int]:
    def number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"needs a whole number from {least}, not {text!r}")
        return int(text)

    return number


def _path(metavar: str, help: str, **more: Any) -> dict[str, Any]:
    return {"type": Path, "metavar": metavar, "help": help, **more}


def _flag(help: str) -> dict[str, Any]:
    return {"action": "store_true", "help": help}


_ARGUMENTS: dict[str, dict[str, Any]] = {
    "images": _path("IMAGES", "a folder of images, one image, or a MONAI or Decathlon datalist"),
    "clicks": _path("CLICKS", "a folder with a clicks file for each annotated image"),
    "run": _path("RUN", "the output of fit, or its bundle"),
    "masks": _path("MASKS", "a folder of masks, named as their images"),
    "sources": _path("SOURCE", "another tool's annotation files, or folders of them", nargs="+"),
    "predicted": _path("PREDICTED", "a folder of masks, or the output of predict, label or fit"),
    "truth": _path("TRUTH", "a folder of true masks, or of clicks files"),
    "--out": _path("PATH", "the output folder; for export, the file"),
    "--images": _path("IMAGES", "the images"),
    "--clicks": _path("CLICKS", "where clicks are stored"),
    "--masks": _path("MASKS", "full masks to train on, beside CLICKS or in their place"),
    "--from": _path("RUN", "go on from this model, with its class numbers and its split", dest="from_run"),
    "--run": _path("RUN", "a trained model to start from, and where new ones are kept"),
    "--review": _path("FILE", "a review.json, or the output that holds one, to step through"),
    "--compare": _path("OTHER", "a second set of predictions, for a paired comparison"),
    "--classes": _path("FILE", "the names of numbered classes, in YOLO files or tables"),
    "--column": {
        "action": "append",
        "dest": "columns",
        "metavar": "ROLE=NAME",
        "help": "a table's column for image, label, slice, xmin and so on; may be repeated",
    },
    "--unit": {"choices": ["px", "mm", "um", "fraction"], "help": "of a table's coordinates"},
    "--shape": {"choices": ["box", "diameters", "extremes"], "help": "what a table's two or four points a row are"},
    "--no-finding": {"action": "append", "metavar": "CLASS", "help": "a table's class for images that hold nothing"},
    "--merge": _flag("join the shapes of all sources that name an image"),
    "--config": _path("FILE", "an overlay on the bundle's training configs; may be repeated", action="append"),
    "--channels": {
        "nargs": "+",
        "metavar": "NAME|NUMBER",
        "help": "the ones to use, in this order; numbers count from 1",
    },
    "--format": {
        "choices": ["onnx", "torch", "bioimageio"],
        "help": "torch is for torch.export.load, and ends in .pt2; bioimageio ends in .zip",
    },
    "--folds": {"type": _whole(2), "metavar": "K", "help": "also cross-validate by patient, with K further runs"},
    "--recipe": {"choices": ["default", "paper"], "help": "paper is the published method as it stands"},
    "--steps": {
        "type": _whole(1),
        "metavar": "N",
        "help": "of the fine network; the others follow (default: by device)",
    },
    "--seed": {"type": _whole(0), "metavar": "N", "help": "of all random choices (default: 0)"},
    "--device": {"help": "auto (the default), cpu, mps, cuda or cuda:N"},
    "--encoder": {
        "metavar": "NAME|FILE|none",
        "help": "pretrained ConvNeXt-Atto or ResNet-18 (default: timm/convnext_atto.d2_in1k)",
    },
    "--spacing": {"type": as_spacing, "metavar": "MM", "help": "pixel size where files lack it: 0.5 or 0.5,0.5,2"},
    "--training-spacing": {
        "type": as_spacing,
        "metavar": "MM",
        "help": "the training images' pixel size, if their files lacked it",
    },
    "--mask-kind": {"choices": ["ids", "classes"], "help": "what masks hold (default: inferred from them)"},
    "--holdout": {"metavar": "auto|none|FILE|N/K", "help": "images to measure on (default: a tenth of 20 or more)"},
    "--patient": {"metavar": "REGEX", "help": "finds the patient in a file name; a patient's images count together"},
    "--export": {
        "action": "append",
        "choices": ["geojson", "coco", "imagej", "dicom-seg", "rtstruct", "nnunet", "ome-zarr"],
        "help": "also write this format; may be repeated",
    },
    "--region": {"action": "append", "dest": "region_labels", "metavar": "CLASS", "help": "marks complete regions"},
    "--label": {"action": "append", "dest": "labels", "metavar": "NAME", "help": "a class; may be repeated"},
    "--kind": {
        "choices": ["six", "four", "box", "tilted-box", "polygon", "edge", "spine", "solid", "solid-slice"],
        "help": "of annotation (default: six)",
    },
    "--tolerance": {"type": float, "help": "of surface Dice (default: one pixel)"},
    "--port": {"type": _whole(1), "metavar": "N", "help": "default: 8000"},
    "--host": {"help": "the address to listen on (default: 127.0.0.1); the server has no password"},
    "--volumes": _flag("generate 3D images, with twelve clicks an object"),
    "--quick": _flag("a first model, in a fraction of the time"),
    "--noise": _flag("add a hand's error"),
    "--overwrite": _flag("replace clicks files that differ"),
    "--skip-empty": _flag("treat images with no shapes as not annotated"),
    "--split": _flag("split every true mask with a lone id into connected objects"),
    "--json": _flag("print JSON, not a table") | {"dest": "as_json"},
}
_TRAINING = "--recipe --steps --seed --device --encoder --spacing --channels --export --config"
# The function, the summary and the arguments of each command. "!" marks a required option, "?" an optional positional.
_COMMANDS = {
    "demo": (
        "boxnet.scripts.demo:demo",
        "the whole job on generated images, offline",
        "--out --volumes --steps --seed --device",
    ),
    "annotate": (
        "boxnet.apps.annotator:annotate",
        "click, train and correct, in napari",
        "images clicks --run --review --label --steps --encoder --spacing --training-spacing --device",
    ),
    "import": (
        "boxnet.scripts:import_annotations",
        "other tools' annotations to clicks files",
        "sources --images! --out! --region --classes --column --unit --spacing --shape --no-finding --merge "
        "--skip-empty --overwrite",
    ),
    "check": (
        "boxnet.scripts:check",
        "every problem in the data, before any training",
        "images clicks --spacing --channels",
    ),
    "label": ("boxnet.scripts:label", "clicks to masks, and no further", f"images clicks --out! {_TRAINING}"),
    "fit": (
        "boxnet.scripts:fit",
        "clicks to masks to a trained model",
        f"images clicks? --out! --quick --from --masks --mask-kind --holdout --folds --patient {_TRAINING}",
    ),
    "predict": (
        "boxnet.scripts:predict",
        "segment new images, with no clicks",
        "run images --out! --device --spacing --training-spacing --channels --export",
    ),
    "export": ("boxnet.scripts.export:export", "a trained model as one file", "run --format! --out!"),
    "evaluate": (
        "boxnet.scripts:score",
        "score masks against true masks or against clicks",
        "predicted truth --json --mask-kind --spacing --images --compare --out --tolerance --split --patient",
    ),
    "simulate": (
        "boxnet.scripts.simulate:simulate",
        "clicks from existing masks, for studies",
        "masks --out! --noise --seed --kind --mask-kind --overwrite",
    ),
    "serve": (
        "boxnet.apps.server:serve",
        "the MONAI Label server",
        "images --clicks --run --port --host --steps --encoder --label --training-spacing --device",
    ),
}
# What a command is sure to import, with PyTorch and MONAI.
_HEAVY = {
    "boxnet.scripts:predict": "boxnet.scripts.prediction",
    "boxnet.scripts:label": "boxnet.scripts.stages",
    "boxnet.scripts:fit": "boxnet.scripts.stages",
}


def _import_for_good(module: str) -> None:
    """Import a million objects that the garbage collector then never searches, which saves a second or more."""
    gc.disable()
    import_module(module)
    gc.freeze()
    gc.enable()
    atexit.register(gc.unfreeze)  # or extension modules would report them as leaks


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("boxnet", description="Six clicks an object to a trained segmentation model.")
    parser.add_argument("--version", action="version", version=f"boxnet {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (function, summary, arguments) in _COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description, allow_abbrev=False)
        command.set_defaults(function=function)
        for word in arguments.split():
            mark: dict[str, Any] = {"!": {"required": True}, "?": {"nargs": "?"}}.get(word[-1], {})  # type: ignore[assignment]
            command.add_argument(word.rstrip("!?"), **_ARGUMENTS[word.rstrip("!?")], **mark)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return its exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        # What is not given keeps the default of the function, or of the config, that the command runs.
        given = vars(_parser().parse_args(argv)).items()
        arguments = {name: value for name, value in given if value is not None and value is not False}
        if argv is None and arguments["function"] in _HEAVY:  # the process is ours
            _import_for_good(_HEAVY[arguments["function"]])
        result = resolve_name(arguments.pop("function"))(**arguments)
    except (BoxNetError, OSError) as error:
        print(cause_of(error) or error, file=sys.stderr)
        return 1
    except MemoryError:
        print("Out of memory. Free some, and run the same command again to go on.", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("\nStopped. Run the same command again to go on.", file=sys.stderr)
        return 130
    if isinstance(result, str):
        print(result)
    return 0
