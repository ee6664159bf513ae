"""Masks that go out and come back, with a scripted model and no web server."""

from types import SimpleNamespace

import numpy as np
import PIL.Image
import pytest
from hypothesis import given
from hypothesis import strategies as st

from boxnet.annotations import read_clicks
from boxnet.errors import BoxNetError
from boxnet.imaging import Instances
from boxnet.inference.refiner import Refiner

pytest.importorskip("monailabel")

from boxnet.apps.server.application import InferType, Task
from boxnet.apps.server.image_folder import ImageFolder
from boxnet.apps.server.labelling import Labelling


class Client:
    """Works on one blank image. The model has the classes 1 and 3, and predicts ``ids``."""

    def __init__(self, folder):
        self.folder, self.ids, self.classes = folder, np.zeros((1, 80, 120), np.int32), np.array([0, 1, 1, 3])
        PIL.Image.new("L", (120, 80)).save(folder / "a.png")
        self.restart_server()

    def restart_server(self):
        model = SimpleNamespace(
            labels=["cell", "", "nucleus"],
            segment=lambda *_: Instances(self.ids.copy(), self.classes, np.ones(4)),
            outliner=SimpleNamespace(result=Refiner),
        )
        models = SimpleNamespace(current=lambda: model, newest=lambda: model)
        self.labelling = Labelling(ImageFolder(self.folder / "a.png", self.folder / "clicks"), models, ["blood"])

    def infer(self, kind=InferType.DEEPEDIT, **points):
        file, self.reply = Task(self.labelling, kind, "")({"image": "a", **points})
        return np.array(PIL.Image.open(file))

    def segment(self):
        return self.infer(InferType.SEGMENTATION)

    def submit(self, mask):
        PIL.Image.fromarray(mask).save(self.folder / "label.png")
        self.labelling.submit(self.labelling.folder.open("a"), self.folder / "label.png", {})
        return read_clicks(self.folder / "clicks/a.json").objects


@pytest.fixture
def client(tmp_path):
    return Client(tmp_path)


def kinds(objects):
    return [(shape.label, "clicks" if shape.clicks else shape.source or "painted") for shape in objects]


def test_the_models_class_numbers_are_kept_and_an_unused_one_is_not_offered(client):
    assert Task(client.labelling, InferType.DEEPEDIT, "").info()["labels"] == {"cell": 1, "nucleus": 3, "blood": 4}
    client.ids[0, 5:15, 5:15] = 3
    mask = client.segment()
    assert mask[10, 10] == 3 and list(client.reply["label_names"])[3 - 1] == "nucleus"  # Slicer goes by position
    assert kinds(client.submit(mask)) == [("nucleus", "model")]
    with pytest.raises(BoxNetError, match="no named class"):
        client.submit(np.full_like(mask, 2))


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("radius", [8, 26])
def test_a_nucleus_in_its_cell_survives_the_round_trip(client, six, radius, restart):
    mask = client.infer(nucleus=six(60, 40, a=radius, b=radius), cell=six(60, 40, a=30, b=30))
    assert (mask == 3).sum() == pytest.approx(np.pi * radius**2, rel=0.1)
    if restart:
        client.restart_server()
    assert kinds(client.submit(mask)) == [("nucleus", "clicks"), ("cell", "clicks")]
    mask[:, 88:] = 0
    nucleus, cell = client.submit(mask)
    assert nucleus.clicks and cell.polygon and not cell.holes and (client.infer() == mask).all()


def test_a_nucleus_painted_into_a_clicked_cell_leaves_the_cell_as_it_was(client, six):
    mask = client.infer(cell=six(60, 40, a=30, b=30))
    mask[35:45, 55:65] = 3
    assert kinds(client.submit(mask)) == [("cell", "clicks"), ("nucleus", "painted")]


def test_an_object_is_erased_repainted_extended_or_given_a_neighbour(client, six):
    points = [point for x in (15, 45, 75, 105) for point in six(x, 20)]
    mask = client.infer(cell=points)
    mask[:, :30] = 0
    mask[:, 30:60] *= 4
    mask[28:31, 74:77] = 1
    mask[28:45, 95:115] = 1
    stored = client.submit(mask)
    assert kinds(stored) == [("cell", "painted"), ("cell", "clicks"), ("blood", "painted"), ("cell", "painted")]
    assert (client.infer(cell=points) == mask).all()
    points[0][0] -= 1
    assert (client.infer(cell=points) == mask).all() and "repainted or erased" in client.reply["problems"][0]


def test_objects_that_a_mask_never_showed_are_kept_and_untouched_predictions_do_not_displace_them(client, six):
    client.infer(cell=six(30, 20) + six(80, 50))
    client.ids[0, 13:28, 19:42] = 1
    mask = client.segment()
    for _ in range(2):
        assert kinds(client.submit(mask)) == [("cell", "clicks")] * 2
    mask[:, 38:] = 0
    assert kinds(client.submit(mask)) == [("cell", "clicks"), ("cell", "model")]


def test_a_prediction_that_joins_a_clicked_object_to_another_adds_the_other(client, six):
    client.infer(cell=six(30, 20))
    client.ids[0, 12:29, 18:70] = 1
    clicked, other = client.submit(client.segment())
    assert clicked.clicks and other.points[:, 0].min() > 35


def test_predictions_that_touch_stay_apart_with_what_was_painted_onto_them(client):
    client.ids[0, 2:10, 2:10], client.ids[0, 2:10, 10:20] = 1, 2
    mask = client.segment()
    mask[2:10, 20:23] = 1
    assert [np.ptp(shape.points, axis=0).tolist() for shape in client.submit(mask)] == [[8, 8], [13, 8]]


strokes = st.tuples(st.integers(0, 79), st.integers(0, 119), st.integers(1, 40), st.sampled_from([0, 1, 3, 4]))


@given(st.lists(st.lists(strokes, max_size=4), min_size=1, max_size=2))
def test_whatever_is_painted_comes_back_pixel_for_pixel(tmp_path_factory, six, rounds):
    client = Client(tmp_path_factory.mktemp("painted"))
    points = {"cell": six(40, 40, a=30, b=25) + six(78, 40), "nucleus": six(40, 40)}
    mask = client.infer(**points)
    for strokes in rounds:
        for top, left, side, value in strokes:
            mask[top : top + side, left : left + side] = value
        assert client.submit(mask) == client.submit(mask)
        assert (client.infer(**points) == mask).all()
