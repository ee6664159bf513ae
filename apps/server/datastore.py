"""MONAI Label's datastore, over an ``ImageFolder``. Unlike the stock one, it keeps no files among the images."""

from pathlib import Path
from typing import Any, NoReturn

from fastapi import HTTPException
from monailabel.interfaces.datastore import Datastore

from boxnet.apps.server.labelling import Labelling
from boxnet.errors import BoxNetError

FINAL = "final"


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
        summaries = self._folder.summaries()
        done = sum(summary.is_done for summary in summaries.values())
        return {"total": len(summaries), "completed": done, "label_tags": {FINAL: done}}

    def json(self) -> dict[str, Any]:
        label = {FINAL: {"ext": ".json", "info": {}}}
        objects = {
            name: {"image": {"info": {}}, "labels": label if summary.is_done else {}}
            for name, summary in self._folder.summaries().items()
        }
        return {"name": self.name(), "description": self.description(), "objects": objects}

    def datalist(self) -> list[dict[str, Any]]:
        return [{"image": name, "label": name} for name, summary in self._folder.summaries().items() if summary.is_done]

    def get_image_uri(self, image_id: str) -> str:
        return str(self._folder.file(self._folder.find(image_id)))

    def get_image_info(self, image_id: str) -> dict[str, Any]:
        name = self._folder.find(image_id)
        return {"name": self._folder.file(name).name} | self._folder.details(name)

    def get_label_uri(self, label_id: str, label_tag: str) -> str:
        image = self._folder.open(self._folder.find(label_id))
        return str(self._folder.clicks.open(image).path) if label_tag == FINAL else ""

    def get_label_info(self, label_id: str, label_tag: str) -> dict[str, Any]:
        return {}

    def add_image(self, image_id: str, image_filename: str, image_info: dict[str, Any]) -> str:
        name = self._folder.add(image_id, Path(image_filename))
        self._labelling.reopened(self._folder.open(name), _request(image_info))
        return name

    def save_label(self, image_id: str, label_filename: str, label_tag: str, label_info: dict[str, Any]) -> str:
        if label_tag != FINAL:
            raise BoxNetError(f"only labels with the tag {FINAL!r} are kept")
        name = self._folder.find(image_id)
        self._labelling.submit(self._folder.open(name), Path(label_filename), _request(label_info))
        return name

    def update_image_info(self, image_id: str, info: dict[str, Any]) -> None:
        """MONAI Label notes here when an image was offered, which the strategies know themselves."""

    def _refuse(self, *arguments: Any) -> NoReturn:
        raise HTTPException(405, "BoxNet's datastore does not do this; work on the files themselves")

    # Some of these would delete a person's work. No route that is open calls the others.
    remove_image = remove_label = update_label_info = set_name = set_description = get_dataset_archive = _refuse
    get_image = get_label = get_labels_by_image_id = get_label_by_image_id = refresh = _refuse
    list_images = get_labeled_images = get_unlabeled_images = _refuse
