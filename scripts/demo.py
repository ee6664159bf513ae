"""The whole job on generated images."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
import PIL.Image
from scipy.ndimage import binary_dilation, gaussian_filter
from scipy.spatial.transform import Rotation

from boxnet.annotations import fill, write_clicks
from boxnet.annotations.simulation import simulate_clicks
from boxnet.errors import BoxNetError
from boxnet.files import atomic
from boxnet.folder import claim
from boxnet.imaging import Instances
from boxnet.ledger import Ledger, hashes, staging, tell_kept
from boxnet.progress import say
from boxnet.scripts.commands import fit, predict
from boxnet.scripts.evaluation import evaluate

SHAPE = (176, 224)  # rows, columns
VOLUME, SPACING = (24, 64, 72), (1.0, 1.0, 2.0)  # slices, rows and columns; millimetres along x, y and the slices


def generate(random: np.random.Generator, shape: tuple[int, int] = SHAPE) -> tuple[np.ndarray, np.ndarray]:
    """An RGB picture of textured, tilted, lumpy cells, many of which touch, and their ids."""

    def texture(grain: float) -> np.ndarray:
        noise = cv2.GaussianBlur(random.normal(size=shape), (0, 0), grain)
        return noise / noise.std()

    ids, angle = np.zeros(shape, np.uint16), np.linspace(0, 2 * np.pi, 80, endpoint=False)
    for _ in range(shape[0] * shape[1] // 1500):
        radius = 1 + sum(random.uniform(0, 0.3 / k) * np.cos(k * angle + random.uniform(0, 7)) for k in (3, 4, 5))
        ring = radius * (random.uniform(20, 34) * np.cos(angle) + 1j * random.uniform(13, 20) * np.sin(angle))
        ring = ring * np.exp(1j * random.uniform(0, np.pi)) + complex(*random.uniform(0, shape[::-1]))
        cell = fill([np.c_[ring.real, ring.imag]], shape)
        free = cell & (ids == 0)
        if free.sum() > max(0.85 * cell.sum(), 150) and cv2.connectedComponents(free.view(np.uint8))[0] == 2:
            ids[free] = ids.max() + 1
    kernel = np.ones((3, 3), np.uint8)
    rim = cv2.GaussianBlur(((cv2.dilate(ids, kernel) != cv2.erode(ids, kernel)) & (ids > 0)).astype(float), (0, 0), 0.8)
    inside = cv2.GaussianBlur((ids > 0).astype(float), (0, 0), 1)
    stain = (
        inside * (0.45 + 0.16 * texture(1)) + (1 - inside) * (0.2 + 0.1 * texture(3)) + 0.4 * rim + 0.05 * texture(20)
    )
    picture = 245 * np.exp(-stain[..., None] * (0.9, 1.7, 0.6)) + random.normal(0, 5, (*shape, 3))
    return picture.clip(0, 255).astype(np.uint8), ids


def generate_volume(random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """A noisy grey volume of bent, lumpy bodies, and their ids, both as (slices, rows, columns)."""

    def texture(grain: float) -> np.ndarray:
        noise = gaussian_filter(random.normal(size=VOLUME), grain / np.array(SPACING[::-1]))
        return noise / noise.std()

    ids, size = np.zeros(VOLUME, np.uint16), np.multiply(VOLUME[::-1], SPACING)
    places = np.moveaxis(np.indices(VOLUME)[::-1], 0, -1) * SPACING
    for _ in range(12):
        local = (places - random.uniform(0.25, 0.75, 3) * size) @ Rotation.random(rng=random).as_matrix()
        local[..., 1] += random.uniform(0, 0.03) * local[..., 0] ** 2
        body = np.linalg.norm(local / random.uniform((12, 7, 7), (17, 10, 10)), axis=-1) < 1 + 0.1 * texture(4)
        if not ids[binary_dilation(body, iterations=2)].any():
            ids[body] = ids.max() + 1
    values = 70 + 70 * gaussian_filter((ids > 0).astype(float), 0.6) + 12 * texture(5) + 10 * texture(0.5)
    return values.clip(0, 255).astype(np.uint8), ids


def write_generated(folder: Path, count: int, seed: int, shape: tuple[int, int] = SHAPE) -> None:
    """Write ``images``, their true ``masks`` and simulated ``clicks`` under ``folder``."""
    for number in range(count):
        picture, ids = generate(np.random.default_rng([seed, number]), shape)
        for name, array in (("images", picture), ("masks", ids)):
            with atomic(folder / name / f"generated_{number:02}.png") as partial:
                PIL.Image.fromarray(array).save(partial)
        _write_clicks(folder, number, ids[None], "cell")


def write_generated_volumes(folder: Path, count: int, seed: int) -> None:
    """``write_generated`` in 3D, with twelve clicks an object."""
    import nibabel

    for number in range(count):
        voxels, ids = generate_volume(np.random.default_rng([seed, number]))
        for name, array in (("images", voxels), ("masks", ids)):
            with atomic(folder / name / f"generated_{number:02}.nii.gz") as partial:
                nibabel.save(nibabel.Nifti1Image(array.T, np.diag([*SPACING, 1])), partial)
        _write_clicks(folder, number, ids, "body", kind="solid-slice", seed=number)


def _write_clicks(folder: Path, number: int, ids: np.ndarray, label: str, **options: Any) -> None:
    ones = np.ones(int(ids.max()) + 1, int)
    clicks = simulate_clicks(Instances(ids, ones, ones), [label], **options)
    write_clicks(folder / f"clicks/generated_{number:02}.json", clicks)


def demo(*, out: Path = Path("boxnet-demo"), volumes: bool = False, steps: int = 450, **settings: Any) -> str:
    """Generate images, train on simulated clicks, predict, and return the scores. ``out`` is a RUN.

    Args:
        volumes: generate volumes, and click their objects as solids.
    """
    train, test = out / "data/train", out / "data/test"
    say("The images are generated and their clicks simulated: the scores show that BoxNet works, not how well.")
    write, extension = (write_generated_volumes, "nii.gz") if volumes else (write_generated, "png")
    if (out / "work").exists() and not (train / f"images/generated_00.{extension}").exists():
        raise BoxNetError(f"{out}: holds a run on other data; choose a new folder")
    with claim(out, "training"), staging(out) as staged:
        write(staged / "data/train", 20, seed=1)
        write(staged / "data/test", 8, seed=2)
        tell_kept(out, Ledger(out, ".ledger/data.json").commit(staged, keep=hashes(staged)))
    small: dict[str, Any] = {"steps": steps, "encoder": "none"} | ({} if volumes else {"patch": 96, "batch": 6})
    masks = fit(train / "images", train / "clicks", out=out, **small | settings).with_name("masks")
    predicted = predict(out, test / "images", out=out / "predicted", device=settings.get("device", "auto"))
    names = ("pixel_f1", "mean_iou", "object_f1", "object_dice")
    lines = [f"{'Against the generated truth':<30}" + "".join(f"{name:>13}" for name in names)]
    for title, made, truth in (("masks from clicks", masks, train), ("model, on new images", predicted, test)):
        scores = evaluate(made, truth / "masks", mask_kind="ids")
        lines.append(f"{title:<30}" + "".join(f"{scores[name]:>13.3f}" for name in names))
    return "\n".join(lines)
