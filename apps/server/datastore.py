"""MONAI Label's datastore, over an ``ImageFolder``. Unlike the stock one, it keeps no files among the images."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

from fastapi import HTTPException
from monailabel.interfaces.datastore import Datastore

from boxnet.apps.server.image_folder import ImageFolder
from boxnet.apps.server.labelling import Labelling
from boxnet.errors import BoxNetError

FINAL = "final"


@contextmanager
def answering() -> Iterator[None]:
    """Send the client an error's message, where MONAI Label would send only "Internal Server Error"."""
    try:
        yield
    except BoxNetError as error:
        raise HTTPException(400, str(error)) from None
    except OSError as error:
        raise HTTPException(500, f"{error.filename}: {error.strerror}") from None


def served(folder: ImageFolder, name: object) -> str:
    """The stem of the image that a client names."""
    if isinstance(name, str) and (found := folder.find(name)):
        return found
    raise HTTPException(404, "no such image is served")


def _request(params: object) -> dict[str, Any]:
    if not isinstance(params, dict):
        raise BoxNetError("params must be a JSON object")
    return params


class ClicksDatastore(Datastore):
    """An image's label is its clicks file."""

    def __init__(self, labelling: Labelling) -> None:
        self._labelling, self._folder = labelling, labelling.folder

    def name(self) -> str:
        return self._folder.images.name

    def description(self) -> str:
        return "Images and their clicks files"

    def status(self) -> dict[str, Any]:
        done = len(self.get_labeled_images())
        return {"total": len(self.list_images()), "completed": done, "label_tags": {FINAL: done}}

    def json(self) -> dict[str, Any]:
        label = {FINAL: {"ext": ".json", "info": {}}}
        objects = {
            name: {"image": {"info": {}}, "labels": label if summary.is_done else {}}
            for name, summary in self._folder.summaries().items()
        }
        return {"name": self.name(), "description": self.description(), "objects": objects}

    def datalist(self) -> list[dict[str, Any]]:
        return [{"image": name, "label": name} for name in self.get_labeled_images()]

    def list_images(self) -> list[str]:
        return self._folder.names()

    def get_labeled_images(self, label_tag: str | None = None, labels: list[str] | None = None) -> list[str]:
        return [name for name, summary in self._folder.summaries().items() if summary.is_done]

    def get_unlabeled_images(self, label_tag: str | None = None, labels: list[str] | None = None) -> list[str]:
        return [name for name, summary in self._folder.summaries().items() if not summary.is_done]

    @answering()
    def get_image_uri(self, image_id: str) -> str:
        return str(self._folder.file(served(self._folder, image_id)))

    @answering()
    def get_image_info(self, image_id: str) -> dict[str, Any]:
        name = served(self._folder, image_id)
        return {"name": self._folder.file(name).name} | self._folder.details(name)

    @answering()
    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        image = self._folder.open(served(self._folder, label_id))
        return str(self._folder.clicks.open(image).path) if label_tag == FINAL else ""

    def get_labels_by_image_id(self, image_id: str) -> dict[str, str]:
        return {FINAL: image_id} if image_id in self.get_labeled_images() else {}

    def get_label_by_image_id(self, image_id: str, tag: str) -> str:
        return self.get_labels_by_image_id(image_id).get(tag, "")

    def get_label_info(self, label_id: str, label_tag: str) -> dict[str, Any]:
        return {}

    @answering()
    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        name = self._folder.add(image_id, Path(image_filename))
        self._labelling.reopened(self._folder.open(name), _request(image_info))
        return name

    @answering()
    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        if label_tag != FINAL:
            raise BoxNetError(f"only labels with the tag {FINAL!r} are kept")
        name = served(self._folder, image_id)
        self._labelling.submit(self._folder.open(name), Path(label_filename), _request(label_info))
        return name

    def update_image_info(self, image_id: str, info: dict[str, Any]) -> None:
        """MONAI Label notes here when an image was offered, which the strategies know themselves."""

    def refresh(self) -> None:
        """The folder follows its folders unasked."""

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise HTTPException(405, "BoxNet's datastore does not do this; work on the files themselves")

    remove_image = remove_label = update_label_info = set_name = set_description = _refuse
    get_image = get_label = get_dataset_archive = _refuse
