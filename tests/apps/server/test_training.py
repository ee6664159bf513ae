"""The whole loop on generated images: click, submit, train, segment."""

import json
import signal
import socket
import time

import numpy as np
import PIL.Image
import pytest

from boxnet.annotations import Shape, fill
from boxnet.imaging import open_image

sitk = pytest.importorskip("SimpleITK")

STEPS = 150


def wait_for(check, seconds=900):
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline
        time.sleep(0.3)
    return result


def ended(client):
    return wait_for(lambda: (task := client.train_status())["status"] not in ("SUBMITTED", "RUNNING") and task)


def stats(client):
    return client.info()["train_stats"]["segmentation"]


@pytest.mark.slow
def test_click_submit_train_and_segment_a_new_image(tmp_path, running, six, picture):
    import psutil

    from boxnet.scripts import Model

    (tmp_path / "images").mkdir()
    for seed, name in enumerate(("slicer", "qupath", "unseen", "wholly-new")):
        centres = ((30, 20), (80, 50)) if seed < 2 else ((60, 20 * seed),)
        PIL.Image.fromarray(picture(centres, seed)).save(tmp_path / "images" / f"{name}.png")
    with running(tmp_path, labels=["artery", "gland"]) as server:
        client = server.client()
        server.submit("slicer", server.click("slicer", gland=six(30, 20) + six(80, 50))[0], ["artery", "gland"])
        server.qupath_submit("qupath", [("gland", "Polyline", six(*centre)) for centre in ((30, 20), (80, 50))])
        assert client.info()["datastore"]["completed"] == 2

        client.train_start("segmentation", {"steps": STEPS})
        seen = []
        wait_for(lambda: seen.append(stats(client).get("epoch", 0)) or "end_ts" in client.train_status())
        assert ended(client)["status"] == "DONE", client.train_status()["details"]
        assert any(0 < percent < 100 for percent in seen)
        (run,) = (tmp_path / "images-run" / "trained").glob("[!.]*")
        assert stats(client) == {"run": str(run)}

        model, unseen = Model.load(run), open_image(server.images / "unseen.png")
        wanted = model.segment(unseen).ids > 0
        truth = picture(((60, 40),), 2) > 150
        assert (wanted[0] & truth).sum() / (wanted[0] | truth).sum() > 0.5
        mask, reply = server.slicer("segmentation", "unseen")
        assert reply["label_names"] == {"gland": 1, "artery": 2} and (sitk.GetArrayFromImage(mask) == wanted).all()
        rings = server.qupath_infer("segmentation", "unseen", (30, 20), (70, 50))
        label, ring = max(rings, key=lambda found: np.ptp(found[1], axis=0).prod())
        assert label == "gland" and (ring.min(0) + ring.max(0)) / 2 == pytest.approx([60.5, 40.5], abs=4)
        _, found = client.infer("segmentation", "", {"output": "json"}, file=str(server.images / "unseen.png"))
        assert json.loads(found)["annotations"][0]["annotation"]["elements"][0]["label"] == "gland"

        doubts = {
            name: model.uncertainty(open_image(server.images / f"{name}.png")) for name in ("unseen", "wholly-new")
        }
        offered = [client.next_sample("least-sure", {})["id"] for _ in doubts]
        assert offered == sorted(doubts, key=doubts.get, reverse=True)
        mask, _ = server.slicer("segmentation", "unseen")  # Next Sample has opened it afresh
        server.submit("unseen", sitk.GetArrayFromImage(mask), ["gland", "artery"])
        assert {shape.source for shape in server.stored("unseen").objects} == {"model"}

    weights = (run / "bundle/models/model.pt").read_bytes()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    options = ["--run", run, "--port", str(port), "--steps", "2", "--encoder", "none", "--device", "cpu"]
    with running(tmp_path, ["-m", "boxnet", "serve", tmp_path / "images", *options]) as server:
        client, points = server.client(), six(60, 60, a=13, b=9)
        plain = fill(Shape(clicks=[point[:2] for point in points]).outline(), (80, 120))
        refined = server.click("wholly-new", gland=points)[0][0] > 0
        assert (refined != plain).any() and (refined & plain).sum() / (refined | plain).sum() > 0.7

        def start_and_stop():
            client.train_start("segmentation", {"steps": 100_000})
            wait_for(lambda: stats(client).get("stage", "").endswith("network"))
            children = psutil.Process(server.process.pid).children()
            (job,) = (child for child in children if "train" in child.cmdline())
            workers = [job, *job.children(recursive=True)]
            assert client.train_stop()["status"] == "STOPPED"
            wait_for(lambda: not any(w.is_running() and w.status() != psutil.STATUS_ZOMBIE for w in workers), 30)
            assert stats(client) == {"run": str(run)}
            return min(path.stat().st_mtime_ns for path in (run / "trained/.partial/work").rglob("*.bin"))

        assert start_and_stop() == start_and_stop()  # the second keeps the work of the first

        (server.clicks / "wholly-new.json").write_text("{")
        client.train_start("segmentation", {})
        task = ended(client)
        assert task["status"] == "ERROR" and "wholly-new.json" in "\n".join(task["details"])
        assert stats(client) == {"run": str(run)}
        assert (sitk.GetArrayFromImage(server.slicer("segmentation", "unseen")[0]) == wanted).all()

        (server.clicks / "wholly-new.json").unlink()
        client.train_start(None, {})
        assert ended(client)["status"] == "DONE"
        assert stats(client)["run"] == str(*(run / "trained").glob("[!.]*"))
        assert stats(client)["best_metric"] > 0.9  # on the image whose predictions were submitted
        assert (run / "bundle/models/model.pt").read_bytes() == weights
        server.process.send_signal(signal.SIGINT)
        assert server.process.wait(60) == 0
