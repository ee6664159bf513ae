"""A raw data set for nnU-Net: ``imagesTr``, ``labelsTr`` and ``dataset.json``."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.files import atomic, read_json, write_json
from boxnet.imaging import Image
from boxnet.outputs.segmentation import Segmentation

ENDING = ".nii.gz"
_RESERVED = ("background", "ignore")


def check(image: Image) -> None:
    """Raise if nnU-Net could not read the image."""
    if image.is_slide:
        raise BoxNetError(
            f"{image.path}: nnU-Net reads each image whole, so it takes no slides; export geojson instead"
        )


def write(folder: Path, part: Path, segmentation: Segmentation) -> None:
    """Write one case, and in ``part`` what ``merge`` must know of it. Space that nobody annotated is to be ignored."""
    from boxnet.imaging.nifti import save_nifti

    image, classes, has_unknown = segmentation.image, segmentation.numbered_classes(), False
    if annotation := segmentation.annotation:
        for index, plane in enumerate(classes):
            unknown = ~annotation.known_area(plane.shape, index, volume=image.is_volume) & (plane == 0)
            plane[unknown] = sum(map(bool, segmentation.labels)) + 1
            has_unknown |= bool(unknown.any())
    case, pixels = image.stem.replace("/", "__"), image.read()
    pixels = pixels.astype(np.float32) if pixels.dtype.itemsize > 4 or pixels.dtype == np.float16 else pixels
    arrays = {_channel_file(case, channel): pixels[..., channel] for channel in range(image.channels)}
    for name, values in (arrays | {f"labelsTr/{case}{ENDING}": classes}).items():
        with atomic(folder / name) as partial:
            save_nifti(partial, values, image)
    names = image.channel_names or (("red", "green", "blue") if image.is_colour else [image.modality] * image.channels)
    names = [name or f"channel {number}" for number, name in enumerate(names, 1)]
    write_json(part, {"case": case, "channels": names, "ignore": has_unknown})


def merge(folder: Path, target: Path, parts: Sequence[Path], labels: Sequence[str]) -> None:
    """Write the ``dataset.json`` of ``folder`` into ``target``. A grey image among colour ones is repeated."""
    cases = [read_json(part) for part in parts]
    votes = Counter(tuple(case["channels"]) for case in cases)
    channels = max(votes, key=lambda names: (len(names), votes[names]), default=())
    for case in (case for case in cases if len(case["channels"]) == 1):
        for channel in range(1, len(channels)):
            with atomic(target / _channel_file(case["case"], channel)) as partial:
                (folder / _channel_file(case["case"], 0)).copy(partial)
    names = ["background", *(f"{label} (class)" if label in _RESERVED else label for label in labels if label)]
    names += ["ignore"] * any(case["ignore"] for case in cases)
    description = {
        "channel_names": dict(enumerate(channels)),
        "labels": {name: number for number, name in enumerate(names)},
        "numTraining": len(cases),
        "file_ending": ENDING,
    }
    write_json(target / "dataset.json", description)


def _channel_file(case: str, channel: int) -> str:
    return f"imagesTr/{case}_{channel:04}{ENDING}"
