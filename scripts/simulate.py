"""``boxnet simulate``: clicks from existing masks, for studies."""

import zlib
from collections import Counter
from pathlib import Path

from boxnet.annotations.clicks_file import write_clicks_folder
from boxnet.annotations.simulation import Kind, annotate_mask
from boxnet.imaging import MaskKind, MaskSet, find_masks
from boxnet.imaging.pairing import without_mask_ending
from boxnet.progress import track


def simulate(
    masks: Path,
    out: Path,
    *,
    noise: bool = False,
    seed: int = 0,
    mask_kind: MaskKind | None = None,
    kind: Kind = "six",
    overwrite: bool = False,
) -> None:
    """Write a clicks file in ``out`` for each mask, named after its image.

    Its noise depends only on the mask, its name and ``seed``.
    """
    annotations, kinds = {}, Counter[str]()
    files = find_masks(masks)
    reader, names = MaskSet(files.values(), mask_kind), Counter(map(without_mask_ending, files))
    for stem, path in track(files.items(), "Simulating clicks"):
        mask, name = reader.read(path), without_mask_ending(stem)
        own_seed = zlib.crc32(f"{seed} {stem}".encode(errors="replace"))
        annotations[name if names[name] == 1 else stem] = annotate_mask(mask, noise=noise, seed=own_seed, kind=kind)
        kinds[mask.kind] += 1
    print("Mask kind: " + ", ".join(f"{name} ({count} of {len(annotations)})" for name, count in kinds.items()))
    write_clicks_folder(out, annotations, overwrite=overwrite)
    objects = sum(annotation.label_counts().total() for annotation in annotations.values())
    print(f"Wrote simulated clicks to {out} (images: {len(annotations)}, objects: {objects})")
