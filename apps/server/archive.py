"""Series in a DICOMweb archive, which is where OHIF reads its images."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from cachetools import TTLCache
from dicomweb_client.session_utils import create_session_from_user_pass
from monailabel.config import settings
from monailabel.datastore.dicom import DICOMwebClientX
from pydicom import Dataset
from pydicom.uid import UID

from boxnet.apps.server.image_folder import ImageFolder
from boxnet.errors import BoxNetError
from boxnet.imaging import Image, open_image

_FIELDS = ("StudyInstanceUID", "SeriesInstanceUID", "PatientID", "StudyDate", "StudyTime", "Modality", "RetrieveURL")


def is_archive(studies: str) -> bool:
    return studies.startswith(("http://", "https://"))


@contextmanager
def _asking(failure: str) -> Iterator[None]:
    """A damaged answer may raise anything. Only its kind is told, as its text may hold the archive's login."""
    try:
        yield
    except Exception as error:
        raise BoxNetError(f"{failure} ({getattr(error, 'strerror', None) or type(error).__name__})") from None


class Archive(ImageFolder):
    """A series is named by its UID, and is fetched into the folder ``images`` when first used. Nothing is sent back."""

    def __init__(self, url: str, images: Path, clicks: Path) -> None:
        super().__init__(images, clicks)
        user, password = settings.MONAI_LABEL_DICOMWEB_USERNAME, settings.MONAI_LABEL_DICOMWEB_PASSWORD
        self._client = DICOMwebClientX(
            url.rstrip("/"),
            session=create_session_from_user_pass(user, password) if user else None,
            qido_url_prefix=settings.MONAI_LABEL_QIDO_PREFIX,
            wado_url_prefix=settings.MONAI_LABEL_WADO_PREFIX,
        )
        self._listing: TTLCache[None, dict[str, dict[str, str]]] = TTLCache(1, ttl=60)
        images.mkdir(parents=True, exist_ok=True)

    def details(self, name: str) -> dict[str, Any]:
        return self._series()[name]

    def open(self, name: str) -> Image:
        if not (self.images / name).exists():
            with tempfile.TemporaryDirectory(prefix=".partial-", dir=self.images) as partial:
                (series := Path(partial, name)).mkdir()
                with _asking(f"{name}: the archive did not send it"):
                    for n, part in enumerate(self._client.iter_series(self.details(name)["StudyInstanceUID"], name)):
                        part.save_as(series / f"{n}.dcm")
                open_image(series).read()  # an unusable copy would be kept for good
                series.rename(self.images / name)
        return super().open(name)

    def add(self, name: str, upload: Path) -> str:
        raise BoxNetError("images cannot be added to a DICOMweb archive from here")

    def _paths(self) -> dict[str, Path]:
        return {name: self.images / name for name in self._series()}

    def _series(self) -> dict[str, dict[str, str]]:
        if (series := self._listing.get(None)) is None:
            with _asking("the archive did not list its series"):
                found = self._client.search_for_series(search_filters=settings.MONAI_LABEL_DICOMWEB_SEARCH_FILTER)
                rows = [{key: str(row.get(key, "")) for key in _FIELDS} for row in map(Dataset.from_json, found)]
            series = {row["SeriesInstanceUID"]: row for row in rows if UID(row["SeriesInstanceUID"]).is_valid}
            self._listing[None] = series
        return series
