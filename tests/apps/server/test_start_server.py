"""The same app under MONAI Label's own command: on a folder, and for OHIF on a stand-in DICOMweb archive."""

import io
import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import nrrd
import numpy as np
import pydicom
import pytest
from hypothesis import given
from hypothesis import strategies as st

import boxnet.apps.server
from boxnet.errors import BoxNetError


def command(folder, studies, *more):
    (folder / "app").mkdir()
    shutil.copy(Path(boxnet.apps.server.__file__).with_name("main.py"), folder / "app")
    start = ["-m", "monailabel.main", "start_server", "--host", "127.0.0.1", "--port", "0"]
    return [*start, "--uvicorn_app", "boxnet.apps.server.web:app", "--app", folder / "app", "--studies", studies, *more]


@pytest.mark.slow
def test_a_folder(tmp_path, running, six, refused):
    with running(tmp_path, command(tmp_path, tmp_path / "images", "--conf", "labels", "gland")) as server:
        name = server.add("a.png")
        server.client().train_start("segmentation", {})
        assert server.client().info()["labels"] == ["gland"]
        server.client().train_stop()
        server.submit(name, server.click(name, gland=six(30, 20))[0], ["gland"])
        assert server.stored(name).is_complete()
        shutil.copy(server.images / "a.png", tmp_path / "private.png")
        with refused("no such image"):
            server.slicer("segmentation", str(tmp_path / "private.png"))


def instance(pixels, n):
    part = pydicom.Dataset()
    part.file_meta = pydicom.dataset.FileMetaDataset()
    part.file_meta.TransferSyntaxUID = pydicom.uid.ExplicitVRLittleEndian
    part.SOPClassUID, part.SOPInstanceUID, part.Modality = pydicom.uid.CTImageStorage, f"1.2.3.4.{n + 1}", "CT"
    part.StudyInstanceUID, part.SeriesInstanceUID = "1.2.3", "1.2.3.4"
    part.ImagePositionPatient, part.ImageOrientationPatient = [5, 6, 2 * n], [1, 0, 0, 0, 1, 0]
    part.PixelSpacing, (part.Rows, part.Columns), part.SamplesPerPixel = [0.5, 0.7], pixels.shape, 1
    part.BitsAllocated, part.BitsStored, part.HighBit, part.PixelRepresentation = 16, 16, 15, 0
    part.PhotometricInterpretation, part.PixelData = "MONOCHROME2", pixels.astype("<u2").tobytes()
    part.save_as(buffer := io.BytesIO(), enforce_file_format=True)
    return buffer.getvalue()


@pytest.fixture
def damage():
    """By kind of answer, a function that the archive applies to it."""
    return {}


@pytest.fixture
def archive(picture, damage):
    listing = [{"0020000D": {"vr": "UI", "Value": ["1.2.3"]}, "0020000E": {"vr": "UI", "Value": ["1.2.3.4"]}}]

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            kind, body = "application/dicom+json", json.dumps(listing).encode()
            if self.path.startswith("/studies/1.2.3/series/1.2.3.4"):
                kind = 'multipart/related; type="application/dicom"; boundary=part'
                parts = (
                    b"\r\n--part\r\nContent-Type: application/dicom\r\n\r\n" + instance(picture(), n) for n in (2, 0, 1)
                )
                body = b"".join(parts) + b"\r\n--part--"
            body = damage.get(kind.partition("/")[0], bytes)(body)
            self.send_response(200)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as stand_in:
        threading.Thread(target=stand_in.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{stand_in.server_port}"
        stand_in.shutdown()


@pytest.mark.slow
@given(st.sampled_from(["application", "multipart"]), st.integers(0, 900), st.integers(0, 9), st.binary(max_size=3))
def test_a_damaged_answer_gives_a_series_or_a_message_and_leaves_no_bad_copy(
    archive, damage, tmp_path_factory, kind, start, length, new
):
    pytest.importorskip("monailabel")
    from boxnet.apps.server.archive import Archive

    damage.clear()
    damage[kind] = lambda body: body[: start % len(body)] + new + body[start % len(body) + length :]
    folder = tmp_path_factory.mktemp("series")
    series = Archive(archive, folder, folder / "clicks")
    try:
        assert all(series.open(name).read().ndim == 4 for name in series.names())
    except BoxNetError:
        assert not list(folder.iterdir())


@pytest.mark.slow
def test_ohif_on_an_archive(tmp_path, running, six, archive):
    options = ["--conf", "images", tmp_path / "images"]
    with running(tmp_path, command(tmp_path, archive, *options)) as server:
        assert server.http("GET", "/ohif/").ok and server.http("GET", "/proxy/dicom/qido/series").ok
        assert server.http("GET", "/info/", headers={"Origin": "http://site.example"}).status_code == 403
        assert server.http("POST", "/activelearning/random", json={}).json()["StudyInstanceUID"] == "1.2.3"
        params = {"object": six(30, 20, 2), "background": [], "complete": True, "result_extension": ".nrrd"}
        form = {"params": (None, json.dumps(params | {"result_dtype": "uint8", "result_compress": False}))}
        reply = server.http(
            "POST", "/infer/clicks?image=1.2.3.4&output=image", files=form, headers={"Origin": server.url}
        )
        (tmp_path / "mask.nrrd").write_bytes(reply.content)
        mask, header = nrrd.read(str(tmp_path / "mask.nrrd"))
        assert (mask.shape, mask.dtype, header["encoding"]) == ((120, 80, 3), np.uint8, "raw")
        assert np.argwhere(mask).mean(0) == pytest.approx([30, 20, 2], abs=0.2)
        assert header["space origin"].tolist() == [5, 6, 0]
        assert np.diag(header["space directions"]) == pytest.approx([0.7, 0.5, 2])
        assert server.stored("1.2.3.4").slices == (2,)
