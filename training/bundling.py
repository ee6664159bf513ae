"""Writing the trained bundle."""

import json
import shutil
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import monai
import numpy as np
import torch
import yaml

from boxnet import __version__
from boxnet.configs import BUNDLE, CONFIGS, shipped
from boxnet.datasets.earlier import SPLIT
from boxnet.datasets.plan import FORMAT_VERSION, Plan
from boxnet.files import atomic, write_json, write_text
from boxnet.folder import read_record
from boxnet.ledger import Ledger, hashes, set_aside, staging, tell_kept
from boxnet.progress import say
from boxnet.training.run_folder import RunFolder

_MODEL = "bundle/models/model.pt"
_UNCHANGED = ("evaluate.yaml", "multi_gpu.yaml", "onnx.yaml", "logging.conf")


def write_bundle(folder: RunFolder, plan: Plan, parts: Mapping[str, Any]) -> None:
    """Write ``RUN/bundle``, whose files take the place of earlier ones only once all are whole.

    Args:
        parts: what its inference.yaml has in place of the shipped one's.
    """
    with staging(folder.path) as staged:
        _write_files(folder, plan, parts, staged / "bundle")
        commit_bundle(folder.path, staged)


def commit_bundle(run: Path, staged: Path) -> None:
    """Put ``staged/bundle`` in place. Whatever a person has added to the earlier one, or changed in it, survives."""
    ledger, new = Ledger(run, ".ledger/bundle.json"), hashes(staged)
    written, present = ledger.head().get("files", {}), hashes(run / "bundle")
    present = {f"bundle/{name}": found for name, found in present.items()}
    # A changed text stays, and so does a changed config until the model needs another one.
    keep = [name for name in new if not name.startswith(("bundle/models/", "bundle/configs/"))]
    keep += [name for name in new if name.startswith("bundle/configs/") and new[name] == written.get(name)]
    ours = {*new, *written, "bundle/models/boundary.pt"}
    if clashes := [name for name in ledger.changed(ours) if name not in keep and present.get(name) != new.get(name)]:
        copy = set_aside(run, "bundle", copy=True)  # whole, so that it still runs
        say(f"{run / clashes[0]} is not as BoxNet wrote it, so the earlier bundle is now {copy}")
        for name in clashes:
            (run / name).unlink()
    tell_kept(run, ledger.commit(staged, keep=keep))
    added = [name for name in present if name not in ours]
    if added and present.get(_MODEL) != new[_MODEL]:
        say(f"The model is new; these were left as they are, and may be of the earlier one: {', '.join(added)}")


def _write_files(folder: RunFolder, plan: Plan, parts: Mapping[str, Any], bundle: Path) -> None:
    copies = {name: BUNDLE / name for name in ("LICENSE", "docs/README.md")}
    copies |= {f"configs/{name}": CONFIGS / name for name in _UNCHANGED}
    copies["models/model.pt"] = folder.work("fine") / "weights.pt"
    if (boundary := folder.work("refine") / "weights.pt").exists():
        copies["models/boundary.pt"] = boundary
    for name, source in copies.items():
        with atomic(bundle / name) as partial:
            shutil.copyfile(source, partial)
    write_json(bundle / "configs/plan.json", plan.model_dump())
    write_json(bundle / SPLIT, {name: sorted(keys) for name, keys in folder.study.split._asdict().items()})
    if search := read_record(folder.work("refine") / "parts.json"):
        write_json(bundle / "configs/search.json", search)
    # In ASCII, since MONAI reads them in the locale's encoding.
    write_text(bundle / "configs/metadata.json", json.dumps(_metadata(plan), indent=2) + "\n")
    inference = {**shipped("inference"), **parts}
    inference["imports"] = [line for line in inference["imports"] if line != "$import boxnet.training"]  # slow to load
    if "pretrained" in inference["network_def"]:  # model.pt has all the weights, and prediction works offline
        inference["network_def"] = inference["network_def"] | {"pretrained": False}
    write_text(bundle / "configs/inference.yaml", yaml.safe_dump(inference, sort_keys=False))


def _metadata(plan: Plan) -> dict[str, object]:
    metadata = json.loads((CONFIGS / "metadata.json").read_bytes())
    metadata |= {"boxnet_format_version": FORMAT_VERSION, "monai_version": monai.__version__}
    metadata |= {"pytorch_version": str(torch.__version__).partition("+")[0], "numpy_version": np.__version__}
    metadata["required_packages_version"] = {"boxnet": __version__}
    image, logits = (
        metadata["network_data_format"]["inputs"]["image"],
        metadata["network_data_format"]["outputs"]["pred"],
    )
    slices = range(-plan.context, plan.context + 1) if plan.spatial_dims == 2 else [0]
    inputs = [f"slice {step:+d}, channel {colour}" for step in slices for colour in range(plan.colours)]
    # MONAI evaluates text that starts with $, @ or %, so a user's label never comes first.
    outputs = []
    for layer in plan.layers:
        outputs += ["object", "core", *(f"class {number}: {plan.labels[number - 1]}" for number in layer)]
    for entry, names in ((image, inputs), (logits, outputs)):
        entry |= {"num_channels": len(names), "channel_def": dict(enumerate(names))}
        if plan.spatial_dims == 3:
            entry["spatial_shape"] = [f"{multiple}*n" for multiple in np.prod(plan.strides, 0)]
    if plan.spatial_dims == 3:
        metadata["description"] = "A 3D network that separates objects in volumes, trained from a few clicks an object"
    elif plan.context:
        metadata["description"] = "A network that separates 3D objects, slice by slice, trained from a few clicks each"
    return metadata
