"""The MONAI Label app: its models, trainer and strategies."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NoReturn

import numpy as np
from fastapi import HTTPException
from monailabel.interfaces.app import MONAILabelApp
from monailabel.interfaces.tasks.infer_v2 import InferTask, InferType

from boxnet import __version__
from boxnet.annotations import Shape, class_order
from boxnet.apps.model import Rectangle
from boxnet.apps.rounds import Rounds
from boxnet.apps.server import replies
from boxnet.apps.server.archive import Archive, is_archive
from boxnet.apps.server.asap import check_flat
from boxnet.apps.server.client_grid import ClientGrid
from boxnet.apps.server.datastore import ClicksDatastore
from boxnet.apps.server.image_folder import ImageFolder
from boxnet.apps.server.labelling import Labelling
from boxnet.apps.server.strategies import AnyImage, LeastSure
from boxnet.apps.server.training import Fit
from boxnet.apps.server.uploads import PrivateSessions, is_upload, open_upload, scratch
from boxnet.errors import BoxNetError
from boxnet.imaging import Image, stem
from boxnet.settings import as_spacing

MAX_REGION = 8192 * 8192  # pixels in one request for polygons
_OPTIONS = ("clicks", "run", "steps", "encoder", "labels", "training_spacing", "device", "images")


class Task(InferTask):
    """One of the models. A call gives a file or None, and the reply's parameters."""

    def __init__(self, labelling: Labelling, kind: InferType, description: str, **config: Any) -> None:
        super().__init__(kind, None, 3, description, config)
        self._labelling = labelling

    def is_valid(self) -> bool:
        return True

    def info(self) -> dict[str, Any]:
        return super().info() | {"labels": _numbered(self._labelling.labels())}

    def __call__(self, request: Mapping[str, Any]) -> tuple[str | None, dict[str, Any]]:
        labelling, folder, name = self._labelling, self._labelling.folder, request.get("image")
        keep = not (isinstance(name, str) and is_upload(name))
        grid = folder.grid(folder.open(folder.find(name))) if keep else ClientGrid(open_upload(Path(str(name))))
        image, output = grid.image, request.get("output")
        window = _window(image, request) if output in ("asap", "json") else None
        mask, polygons, params = None, list[Shape](), dict[str, Any]()
        correcting = self.type == InferType.DEEPGROW
        if correcting or self.type == InferType.DEEPEDIT:
            if "session" in request:
                raise BoxNetError("press Upload Volume first, so that the clicks can be stored")
            polygons, params = labelling.click(grid, request, window, keep=keep, correcting=correcting)
        elif window:
            polygons = labelling.polygons(image, window, keep=keep)
        else:
            mask = labelling.segment(image, request, keep=keep)
        labels = labelling.labels()
        labels += class_order(shape.label for shape in polygons if shape.label not in labels)
        if output == "json":
            return None, params | {"label_names": _numbered(labels), "annotations": replies.contours(polygons)}
        if output == "asap":
            return str(replies.asap_file(polygons, labels)), params
        # Slicer takes the nth name for the value n, so unused values need names too. It makes no segment of them.
        params["label_names"] = _numbered([label or f"(unused {n})" for n, label in enumerate(labels, 1)])
        mask = replies.painted(image, polygons, labels) if mask is None else mask
        if correcting:  # clients take this kind of model's mask for that of the one class
            label = labelling.chosen(request)
            mask, params["label_names"] = (mask == _numbered(labels).get(label, -1)).astype(np.uint8), {label: 1}
        return str(replies.mask_file(mask, grid, request)), params


class BoxNetApp(MONAILabelApp):
    """``conf`` may hold the options of ``serve``, less the address; and ``images``, for an archive."""

    def __init__(self, app_dir: str, studies: str, conf: dict[str, str]) -> None:
        if unknown := conf.keys() - _OPTIONS:
            raise BoxNetError(f"unknown option {min(unknown)!r}: --conf takes {', '.join(_OPTIONS)}")
        if is_archive(studies) and "images" not in conf:
            raise BoxNetError("a DICOMweb archive needs --conf images FOLDER, where its series are kept")
        images = Path(conf.get("images", studies)).absolute()
        images = images.resolve() if images.is_dir() else images  # a linked file keeps its own stem
        name = images.stem if images.suffix.lower() == ".json" else stem(images)
        clicks, run = (Path(conf.get(key, images.parent / f"{name}-{key}")).resolve() for key in ("clicks", "run"))
        self.folder = Archive(studies, images, clicks) if is_archive(studies) else ImageFolder(images, clicks)
        models = Rounds(run, conf.get("device", "auto"), as_spacing(conf.get("training_spacing")))
        self.labelling = Labelling(self.folder, models, conf.get("labels", "").split(","))
        scratch()
        super().__init__(app_dir, studies, conf, "BoxNet", "Six clicks an object to a trained model", __version__)

    def init_datastore(self) -> ClicksDatastore:
        return ClicksDatastore(self.labelling)

    def init_infers(self) -> dict[str, Task]:
        clicks = "Six points an object: two along its middle and its four extremes on one slice, or its six in 3D"
        corrections = "Foreground points where an object or a proposal should be, and background where it should not"
        return {
            "segmentation": Task(self.labelling, InferType.SEGMENTATION, "The trained model; empty until there is one"),
            "clicks": Task(self.labelling, InferType.DEEPEDIT, clicks, complete=False, proposals=True),
            "corrections": Task(self.labelling, InferType.DEEPGROW, corrections, proposals=True),
        }

    def init_trainers(self) -> dict[str, Fit]:
        return {"segmentation": Fit(self.folder, self.labelling.models, self.conf)}

    def init_strategies(self) -> dict[str, AnyImage]:
        return {"least-sure": LeastSure(self.folder, self.labelling.models), "random": AnyImage(self.folder)}

    def _load_sessions(self, load: bool = False) -> PrivateSessions:
        return PrivateSessions()

    def summary(self) -> str:
        """What is served, for the terminal."""
        newest = self.labelling.models.newest()
        return (
            f"Images:  {len(self.folder.names())} in {self.folder.images}\n"
            f"Clicks:  {self.folder.clicks.folder}\n"
            f"Classes: {', '.join(_numbered(self.labelling.labels()))}\n"
            f"Model:   {newest[1] if newest else f'none yet; training will go to {self.labelling.models.trained}'}"
        )

    def infer(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        if (task := self._infers.get(str(request.get("model")))) is None:
            raise HTTPException(404, f"the models are {', '.join(self._infers)}")
        file, params = task(request)
        return {"file": file, "params": params}

    def infer_wsi(self, request: dict[str, Any], datastore: Any = None) -> dict[str, Any]:
        if request.get("output") == "dsa" or request.get("level"):
            raise HTTPException(400, "regions are answered at level 0, as asap or json")
        return self.infer(request | {"output": request.get("output") or "asap"})

    def next_sample(self, request: dict[str, Any]) -> dict[str, Any]:
        if (strategy := self._strategies.get(str(request.get("strategy")))) is None:
            raise HTTPException(404, f"the strategies are {' and '.join(self._strategies)}")
        if request.get("image"):
            image = self.folder.open(self.folder.find(request["image"]))
            return {"id": image.stem, "path": str(image.path), "bbox": _any_patch(image, request.get("patch_size"))}
        if not (sample := strategy(request, self.datastore())):
            return {}
        image = self.folder.open(sample["id"])
        self.labelling.reopened(image, request)
        if "patch_size" in request:  # QuPath, which reads the file itself
            return sample | {"path": str(image.path)}
        self.folder.hand_out(image)
        return sample | {"path": str(self.folder.file(image.stem))}

    def train(self, request: dict[str, Any]) -> dict[str, Any]:
        try:
            return self._trainers["segmentation"](request, self.datastore())
        except BoxNetError as error:
            raise (error if self._server_mode else SystemExit(str(error))) from None

    def bundle_path(self, model: str) -> str:
        """MONAI Label adds this to the training process's PYTHONPATH. With none, it would take the client's word."""
        return os.devnull

    def batch_infer(self, request: dict[str, Any], datastore: Any = None) -> NoReturn:
        raise HTTPException(405, "segment a folder with boxnet predict")


def _numbered(labels: list[str]) -> dict[str, int]:
    return {label: number for number, label in enumerate(labels, 1) if label}


def _pair(value: Any, name: str) -> np.ndarray:
    if not (
        isinstance(value, list | tuple) and len(value) == 2 and all(type(n) is int and abs(n) < 2**31 for n in value)
    ):
        raise BoxNetError(f"{name} must be two whole numbers")
    return np.array(value)


def _window(image: Image, request: Mapping[str, Any]) -> Rectangle:
    """The part of the image in a request's region. A size of 0 means all of it."""
    check_flat(image)
    start, size = (_pair(request.get(key) or (0, 0), key) for key in ("location", "size"))
    start, end = np.clip([start, start + size] if size.all() else [(0, 0), image.size], 0, image.size)
    (left, top), (width, height) = start.tolist(), (end - start).tolist()
    if min(width, height) < 1:
        raise BoxNetError(f"{image.stem}: the region lies outside the image")
    if width * height > MAX_REGION:
        raise BoxNetError(f"{image.stem}: select at most {MAX_REGION >> 20} megapixels, or use boxnet predict")
    return left, top, width, height


def _any_patch(image: Image, size: Any) -> list[int]:
    """QuPath's "next patch": a window of the open image, placed at random."""
    size = np.clip(_pair(size, "patch_size"), 1, image.size)
    return [*np.random.default_rng().integers(image.size - size + 1).tolist(), *size.tolist()]
