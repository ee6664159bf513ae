"""Writing the trained bundle."""

import filecmp
import json
import re
import shutil
from pathlib import Path

import monai
import numpy as np
import torch
import yaml

from boxnet import __version__
from boxnet.configs import BUNDLE, CONFIGS
from boxnet.datasets.plan import FORMAT_VERSION, Plan
from boxnet.files import write_json, write_text
from boxnet.folder import read_record
from boxnet.training.study import Study

_UNCHANGED = ("evaluate.yaml", "multi_gpu.yaml", "onnx.yaml", "logging.conf")


def write_bundle(study: Study) -> Path:
    """Write ``RUN/bundle``, which takes the place of any earlier one only once it is whole."""
    new, old, bundle = study.work("bundle-new"), study.work("bundle-old"), study.folder / "bundle"
    shutil.rmtree(new, ignore_errors=True)
    copies = {name: BUNDLE / name for name in ("LICENSE", "docs/README.md")}
    copies |= {f"configs/{name}": CONFIGS / name for name in _UNCHANGED}
    copies["models/model.pt"] = study.work("fine") / "weights.pt"
    if (boundary := study.work("refine") / "weights.pt").exists():
        copies["models/boundary.pt"] = boundary
    for name, source in copies.items():
        (new / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(source, new / name)
    write_json(new / "configs/plan.json", study.plan.model_dump())
    # In ASCII, since MONAI reads it in the locale's encoding.
    write_text(new / "configs/metadata.json", json.dumps(_metadata(study.plan), indent=2) + "\n")
    write_text(new / "configs/inference.yaml", _inference(read_record(study.work("fine") / "network.json")))
    names = [path.relative_to(new) for path in new.rglob("*") if path.is_file()]
    if len(filecmp.cmpfiles(new, bundle, names, shallow=False)[0]) == len(names):
        shutil.rmtree(new)  # the same model: whatever was exported beside it stays
        return bundle
    if bundle.exists():
        shutil.rmtree(old, ignore_errors=True)
        bundle.rename(old)
    new.rename(bundle)
    shutil.rmtree(old, ignore_errors=True)
    return bundle


def _inference(parts: dict[str, object]) -> str:
    """The shipped config, comments and all, with the network and inferer that were trained."""
    text = (CONFIGS / "inference.yaml").read_text("utf-8")
    for key, part in parts.items():
        block = yaml.safe_dump({key: part}, sort_keys=False).replace("\\", r"\\")
        text = re.sub(rf"^{key}:\n(?:  .*\n)+", block, text, flags=re.MULTILINE)
    return text


def _metadata(plan: Plan) -> dict[str, object]:
    metadata = json.loads((CONFIGS / "metadata.json").read_bytes())
    metadata |= {"boxnet_format_version": FORMAT_VERSION, "monai_version": monai.__version__}
    metadata |= {"pytorch_version": str(torch.__version__).partition("+")[0], "numpy_version": np.__version__}
    metadata["required_packages_version"] = {"boxnet": __version__}
    image, logits = (
        metadata["network_data_format"]["inputs"]["image"],
        metadata["network_data_format"]["outputs"]["pred"],
    )
    slices = range(-plan.context, plan.context + 1)
    inputs = [f"slice {step:+d}, channel {colour}" for step in slices for colour in range(plan.colours)]
    # MONAI evaluates text that starts with $, @ or %, so a user's label never comes first.
    outputs = ["object", "core", *(f"class {n}: {label}" for n, label in enumerate(plan.labels, 1))]
    for entry, names in ((image, inputs), (logits, outputs)):
        entry |= {"num_channels": len(names), "channel_def": dict(enumerate(names))}
    return metadata
