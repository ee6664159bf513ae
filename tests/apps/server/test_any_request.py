"""Whatever a request holds, the test's own server gives a result or says what is wrong."""

import asyncio
import io
import json

import nrrd
import numpy as np
import PIL.Image
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

pytest.importorskip("monailabel")
pytestmark = pytest.mark.slow


numbers = st.integers(-5, 130) | st.sampled_from([0.5, 1e30, 2**70, float("nan")])
scalars = numbers | st.sampled_from([None, True, "", " ", "asap", "json", ".png", ".nii.gz", "é" * 300, "a\n\ud800"])
points = st.lists(st.lists(numbers, min_size=2, max_size=3), max_size=7)
values = scalars | points | st.lists(scalars | st.fixed_dictionaries({"name": scalars}), max_size=3)
KEYS = "gland foreground label location size output level result_extension complete client_id patch_size label_info"
requests = st.dictionaries(st.sampled_from([*KEYS.split(), "", "\ud800"]), values, max_size=4)
edits = st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 4, 10**6]), st.binary(max_size=2) | st.just(b"9e99"))


@pytest.fixture(scope="module")
def own(tmp_path_factory, running):
    with running(tmp_path_factory.mktemp("any"), labels=["gland"]) as started:
        started.add("a.png")
        yield started


def edited(content, edit):
    at = int(edit[0] * len(content))
    return content[:at] + edit[2] + content[at + edit[1] :]


def blank(suffix):
    file = io.BytesIO()
    if suffix == ".png":
        PIL.Image.new("L", (120, 80), 1).save(file, "PNG")
    else:
        nrrd.write(file, np.ones((120, 80, 1), np.uint8))
    return file.getvalue()


def assert_answered(reply):
    assert reply.ok or (reply.status_code < 500 and reply.json()["detail"]), reply.text


@given(requests)
@example({"\ud800": [[1e30, 5]]})
@example({"label_info": [{"name": "\ud800"}]})
def test_any_parameters(own, params):
    form, label = {"params": json.dumps(params)}, {"label": ("a.png", blank(".png"))}
    as_json = {"data": json.dumps(params), "headers": {"Content-Type": "application/json"}}
    for model in ("clicks", "segmentation"):
        assert_answered(own.http("POST", f"/infer/{model}?image=a", data=form))
    assert_answered(own.http("POST", "/activelearning/random", **as_json))
    assert_answered(own.http("PUT", "/datastore/label?image=a", data=form, files=label))


@given(st.sampled_from([".png", ".nrrd"]), edits)
def test_any_upload(own, suffix, edit):
    file = (f"a{suffix}", edited(blank(suffix), edit))
    assert_answered(own.http("POST", "/infer/segmentation", files={"file": file}))
    assert_answered(own.http("PUT", "/datastore/label?image=a", files={"label": file}))


@given(st.lists(st.tuples(st.sampled_from(["Polyline", "Polygon", "Rectangle", "Ellipse"]), points), max_size=3), edits)
def test_any_drawing(own, shapes, edit):
    text = "".join(
        f'<Annotation Name="gland" Type="{kind}">'
        + "".join(f'<Coordinate X="{x}" Y="{y}"/>' for x, y, *_ in ring)
        + "</Annotation>"
        for kind, ring in shapes
    )
    whole = f'<ASAP_Annotations><Annotations W="9">{text}</Annotations></ASAP_Annotations>'.encode()
    for content in (whole, edited(whole, edit)):
        assert_answered(own.http("PUT", "/datastore/label?image=a", files={"label": ("a.xml", content)}))


def test_a_body_sent_in_chunks_has_the_same_limit(monkeypatch):
    from fastapi import HTTPException

    from boxnet.apps.server import web

    async def chunk():
        return {"type": "http.request", "body": bytes(6), "more_body": True}

    monkeypatch.setattr(web, "MAX_BYTES", 10)
    receive = web._limited(chunk)
    assert len(asyncio.run(receive())["body"]) == 6
    with pytest.raises(HTTPException, match="413"):
        asyncio.run(receive())
