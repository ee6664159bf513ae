"""Each image's refined boundaries, stored for the fine stage and the report."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from boxnet.errors import BoxNetError
from boxnet.folder import digest, read_record, write_record
from boxnet.graphsearch import Boundary
from boxnet.training.run_folder import RunFolder


def boundaries_path(folder: RunFolder, stem: str) -> Path:
    """Where an image's boundaries are. A stem may be too long for another suffix."""
    return folder.work("refine") / "boundaries" / f"{stem[:48]}-{digest(stem)}.json"


def write_boundaries(folder: RunFolder, stem: str, boundaries: Sequence[Boundary]) -> None:
    """Store one boundary for each of an image's shapes."""
    records = [asdict(each) | {"rings": [ring.tolist() for ring in each.rings]} for each in boundaries]
    write_record(boundaries_path(folder, stem), {"boundaries": records})


def read_boundaries(folder: RunFolder, stem: str) -> list[Boundary]:
    """What ``write_boundaries`` stored."""
    if (records := read_record(boundaries_path(folder, stem)).get("boundaries")) is None:
        raise BoxNetError(f"{boundaries_path(folder, stem)}: is missing; run refine.yaml again")
    return [Boundary(**record | {"rings": [np.array(ring) for ring in record["rings"]]}) for record in records]
