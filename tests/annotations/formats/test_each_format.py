"""The same objects, as each tool writes them. Numbers here have (0, 0) at the corner of the first pixel."""

import base64
import io
import json

import numpy as np
import PIL.Image
import pytest

from boxnet.annotations import fill
from boxnet.errors import BoxNetError

# 80 by 40 pixels about (100, 60), turned clockwise by 30 degrees: its right-hand end is the lower one.
CORNERS = np.array([[75.359, 22.679], [144.641, 62.679], [124.641, 97.321], [55.359, 57.321]])
CLICKS = np.array([[52, 60], [70, 66], [66, 41], [55, 84], [20, 50], [101, 77]])
TRIANGLE = np.array([[10, 20], [90, 30], [40, 100]])
PERCENT = np.array([2, 1.2])
# The rows "###", "#.#" and "###", then "..#", with their first pixel in column 5 and row 2.
PAINTED = np.pad(np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1], [0, 0, 1]], bool), ((2, 114), (5, 192)))


def flat(points, between=" ", within=" "):
    return between.join(f"{x}{within}{y}" for x, y in points)


def qupath(kind, coordinates, name="duct", **geometry):
    properties = {"objectType": "annotation", "classification": {"name": name}}
    geometry |= {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "geometry": geometry, "properties": properties}


def closed(ring):
    return [*ring, ring[0]]


def cvat(*shapes):
    return f'<annotations><image name="a/cell.png" width="200" height="120">{"".join(shapes)}</image></annotations>'


def label_studio(kind, *values, image="/data/upload/1/0f3a9c1e-cell.png"):
    common = {"type": kind, "original_width": 200, "original_height": 120, "to_name": "image"}
    result = [{"id": str(n), "value": {kind: ["duct"], **value}, **common} for n, value in enumerate(values)]
    return [{"data": {"image": image}, "annotations": [{"result": [*result, {"type": "relation"}]}]}]


def labelme(kind, *shapes, **fields):
    shapes = [{"label": "duct", "shape_type": kind, "points": points, **fields} for points in shapes]
    return {"shapes": shapes, "imagePath": "..\\old name.png", "imageWidth": 200, "imageHeight": 120}


def coco(*annotations):
    return {
        "images": [{"id": 7, "file_name": "train/cell.png", "width": 200, "height": 120}],
        "categories": [{"id": 0, "name": "duct"}],
        "annotations": [{"image_id": 7, "category_id": 0, **annotation} for annotation in annotations],
    }


def voc(box):
    part = "<part><name>hand</name><bndbox><xmin>1</xmin><ymin>1</ymin><xmax>9</xmax><ymax>9</ymax></bndbox></part>"
    return f"<annotation><filename>old.png</filename><object>{part}<name>duct</name>{box}</object></annotation>"


def tags(outer, **values):
    return f"<{outer}>{''.join(f'<{key}>{value}</{key}>' for key, value in values.items())}</{outer}>"


def brush(mask):
    """Label Studio's packing: a header, then a (repeat, size class, length, value) for each run."""
    values = np.repeat(mask.ravel(), 4) * 255
    runs = [part for run in np.split(values, np.flatnonzero(np.diff(values)) + 1) for part in np.array_split(run, 2)]
    bits = f"{len(values):032b}{7:05b}{2:04b}{3:04b}{7:04b}{15:04b}"
    for run in runs:
        bits += f"000{len(run) - 1:03b}" + f"{run[0]:08b}" * len(run) if len(run) < 5 else ""
        bits += f"111{len(run) - 1:016b}{run[0]:08b}" if len(run) >= 5 else ""
    return [int(bits[n : n + 8].ljust(8, "0"), 2) for n in range(0, len(bits), 8)]


def png(mask):
    PIL.Image.fromarray(mask.astype(np.uint8)).save(buffer := io.BytesIO(), "PNG")
    return base64.b64encode(buffer.getvalue()).decode()


STUDIO_BOX = {"x": 75.359 / 2, "y": 22.679 / 1.2, "width": 40, "height": 40 / 1.2, "rotation": 30}
STUDIO_ELLIPSE = {"x": 50, "y": 50, "radiusX": 20, "radiusY": 20 / 1.2, "rotation": 30}
ROTATION = tags("attributes", attribute="<name>rotation</name><value>30.0</value>")
TURNED = {
    "QuPath": ("cell.png.geojson", [qupath("Polygon", [closed(CORNERS)])]),
    "CVAT": ("a.xml", cvat('<box label="duct" xtl="60" ytl="40" xbr="140" ybr="80" rotation="30.00"/><tag/>')),
    "CVAT ellipse": ("a.xml", cvat('<ellipse label="duct" cx="100" cy="60" rx="40" ry="20" rotation="30"/>')),
    "Label Studio": ("a.json", label_studio("rectanglelabels", STUDIO_BOX)),
    "Label Studio ellipse": ("a.json", label_studio("ellipselabels", STUDIO_ELLIPSE, image="/f/?d=x%2Fcell.png")),
    "Label Studio JSON-MIN": (
        "a.json",
        [{"image": "s3://b/cell.png", "annotation_id": 1, "tag": [STUDIO_BOX | {"rectanglelabels": ["duct"]}]}],
    ),
    "LabelMe": ("cell.json", labelme("oriented_rectangle", CORNERS)),
    "COCO from CVAT": ("a.json", coco({"bbox": [60, 40, 80, 40], "segmentation": [], "attributes": {"rotation": 30}})),
    "COCO polygon": ("a.json", coco({"bbox": [55, 22, 90, 75], "segmentation": [CORNERS.ravel()]})),
    "YOLO-OBB": ("cell.txt", f"1 {flat(CORNERS / (200, 120))}\n"),
    "VOC from CVAT": ("cell.xml", voc(tags("bndbox", xmin=60, ymin=40, xmax=140, ymax=80) + ROTATION)),
    "VOC from roLabelImg": ("cell.xml", voc(tags("robndbox", cx=100, cy=60, w=80, h=40, angle=0.523599))),
    "CSV centre": ("a.csv", "image,label,cx,cy,width,height,angle\ncell,duct,99.5,59.5,80,40,30\n"),
    "CSV corners": ("a.csv", f"image,label,x1,y1,x2,y2,x3,y3,x4,y4\ncell,duct,{flat(CORNERS - 0.5, ',', ',')}\n"),
}
UPRIGHT = {
    "LabelMe dragged upwards": ("cell.json", labelme("rectangle", [[140, 40], [60, 80]])),
    "COCO": ("a.json", coco({"bbox": [60, 40, 80, 40], "iscrowd": "false"})),
    "YOLO": ("cell.txt", "1 0.5 0.5 0.4 0.333333\r\n\r\n"),
    "VOC": ("cell.xml", voc(tags("bndbox", xmin=61, ymin=41, xmax=140, ymax=80))),
    "QuPath ellipse": ("cell.geojson", qupath("Polygon", [[[60, 60], [99, 40], [140, 60], [99, 80]]], isEllipse=True)),
    "CSV": ("a.csv", "filename,width,height,class,xmin,ymin,xmax,ymax\ncell.png,200,120,duct,59.5,39.5,139.5,79.5"),
    "CSV size": ("cell.csv", "label,x,y,w,h\nduct,59.5,39.5,80,40"),
}
SINGLE_POINTS = [f'<points label="duct" group_id="3" points="{x},{y}"/>' for x, y in CLICKS]
CLICKED = {
    "QuPath polyline": ("cell.json", {"type": "FeatureCollection", "features": [qupath("LineString", CLICKS)]}),
    "QuPath points": ("cell.geojson", qupath("MultiPoint", CLICKS)),
    "CVAT polyline": ("a.xml", cvat(f'<polyline label="duct" points="{flat(CLICKS, ";", ",")}"/>')),
    "CVAT group": ("a.xml", cvat(*SINGLE_POINTS)),
    "CVAT skeleton": ("a.xml", cvat('<skeleton label="duct">', *SINGLE_POINTS, "</skeleton>")),
    "Label Studio": ("a.json", label_studio("keypointlabels", *({"x": x, "y": y} for x, y in CLICKS / PERCENT))),
    "LabelMe strip": ("cell.json", labelme("linestrip", CLICKS)),
    "LabelMe group": ("cell.json", labelme("point", *CLICKS[:, None], group_id=0)),
    "COCO": ("a.json", coco({"bbox": [20, 41, 81, 43], "keypoints": np.insert(CLICKS, 2, 2, 1).ravel()})),
    "CSV": ("a.csv", "image,label,x,y\ncell,duct," + flat(CLICKS - 0.5, "\ncell,duct,", ",")),
}
OUTLINED = {
    "QuPath": ("cell.geojson", qupath("MultiPolygon", [[closed(TRIANGLE)]])),
    "CVAT": ("a.xml", cvat(f'<polygon label="duct" points="{flat(TRIANGLE, ";", ",")}"/>')),
    "Label Studio": ("a.json", label_studio("polygonlabels", {"points": TRIANGLE / PERCENT, "closed": True})),
    "LabelMe": ("cell.json", labelme("polygon", TRIANGLE)),
    "COCO": ("a.json", coco({"segmentation": [TRIANGLE.ravel()]})),
    "YOLO": ("cell.txt", f"1 {flat(TRIANGLE / (200, 120))}"),
}
RUNS = [602, 3, 117, 1, 1, 1, 117, 4, 23154]
MASKED = {
    "CVAT": ("a.xml", cvat('<mask label="duct" rle="0, 4, 1, 4, 2, 1" left="5" top="2" width="3" height="4"/>')),
    "Label Studio": ("a.json", label_studio("brushlabels", {"format": "rle", "rle": brush(PAINTED)})),
    "LabelMe": ("cell.json", labelme("mask", [[5.4, 2], [7.4, 5]], mask=png(PAINTED[2:6, 5:8]))),
    "COCO": ("a.json", coco({"segmentation": {"size": [120, 200], "counts": RUNS}})),
    "COCO compressed": ("a.json", coco({"segmentation": {"size": [120, 200], "counts": "jb03e3N\\L0d33m_f0"}})),
}
TRACK = '<track label="duct"><box frame="0" outside="0" xtl="1" ytl="4" xbr="40" ybr="30"/></track>'
REGION = '<Region Type="2"><Vertices><Vertex X="60" Y="40"/><Vertex X="140" Y="80"/></Vertices></Region>'
MORE = {
    "ImageScope": ("cell.xml", f"<Annotations><Annotation><Regions>{REGION}</Regions></Annotation></Annotations>"),
    "ImageJ Results": ("cell.csv", " ,Label,BX,BY,Width,Height\n1,cell.png:duct,10,12,24,16\n"),
    "RECIST": ("cell.csv", "x1,y1,x2,y2,x3,y3,x4,y4\n75.3,62.9,44.7,37.1,53.6,57.6,66.4,42.4\n"),
    "CVAT video": ("a.xml", f"<annotations><meta><source>cell.png</source></meta>{TRACK}</annotations>"),
    "CSV with decimal commas": ("a.csv", "Boxes\nimage;slice;group;xmin;ymin;xmax;ymax\ncell;0;a;1,5;2;30;40,25\n"),
}
EVERY = {
    f"{n} {key}": file
    for n, files in enumerate([TURNED, UPRIGHT, CLICKED, OUTLINED, MASKED, MORE])
    for key, file in files.items()
}


@pytest.fixture
def only_shape(imported, tmp_path):
    (tmp_path / "classes.txt").write_text("cyst\nduct\n")

    def read(file):
        annotation = imported(*file)
        (shape,) = annotation.objects
        assert (shape.label, annotation.size, annotation.is_complete()) == ("duct", (200, 120), True)
        return shape

    return read


@pytest.mark.parametrize("tool", TURNED)
def test_a_box_turned_by_30_degrees(only_shape, tool):
    assert np.array(only_shape(TURNED[tool]).box) == pytest.approx(CORNERS - 0.5, abs=0.01)


@pytest.mark.parametrize("tool", UPRIGHT)
def test_an_upright_box(only_shape, tool):
    assert only_shape(UPRIGHT[tool]).box == ((59.5, 39.5), (139.5, 39.5), (139.5, 79.5), (59.5, 79.5))


@pytest.mark.parametrize("tool", CLICKED)
def test_six_clicks(only_shape, tool):
    assert np.array(only_shape(CLICKED[tool]).clicks).tolist() == (CLICKS - 0.5).tolist()


@pytest.mark.parametrize("tool", OUTLINED)
def test_a_polygon(only_shape, tool):
    assert np.array(only_shape(OUTLINED[tool]).polygon).tolist() == (TRIANGLE - 0.5).tolist()


@pytest.mark.parametrize("tool", MASKED)
def test_a_painted_mask(only_shape, tool):
    assert (fill(only_shape(MASKED[tool]).outline(), (120, 200)) == PAINTED).all()


@pytest.mark.filterwarnings("error", "ignore::ResourceWarning")  # highdicom leaves databases open in other tests
@pytest.mark.parametrize("case", EVERY)
def test_a_mutated_file_is_read_or_refused(imported, mutate, case):
    name, content = EVERY[case]
    data = (content if isinstance(content, str) else json.dumps(content, default=np.ndarray.tolist)).encode()
    refusals = []
    for seed in range(25):
        try:
            imported(name, mutate(data, seed))
        except BoxNetError as error:
            refusals.append(str(error))
    assert refusals
    assert all(name in refusal for refusal in refusals)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.json", coco({"bbox": [60, 40, 80, 40, 30]}), "five-number box"),
        ("a.json", coco({"bbox": [60, 40, 80, 40], "iscrowd": 1}), "a crowd"),
        ("a.json", coco({"bbox": [0.3, 0.3, 0.4, 0.3]}), "smaller than a pixel"),
        ("a.json", coco({"segmentation": {"size": [120, 200], "counts": [5, 10**15]}}), "do not add up"),
        ("a.json", {"version": 1, "objects": []}, "not a format that BoxNet imports"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "XML entities"),
        ("a.xml", cvat('<cuboid label="duct"/>'), "cuboid 1: is a kind of shape"),
        ("a.xml", cvat('<box xtl="1" ytl="1" xbr="9"/>'), "has no 'ybr'"),
        ("a.xml", cvat().replace("200", "100"), "100×120 pixels, but that image has 200×120"),
        ("cell.txt", "0 100 60 80 40", "not fractions"),
        ("cell.txt", "0 0.5 0.5 0.4 0.3 1.5", "has 5 numbers"),
        ("cell.txt", "0 0.5 0.5 0.4 0.3 0.5 0.5 2", "is a pose"),
        ("cell.txt", "0 0.5 0.5 0.4 0.3 0.5 0.5 2 0.4 0.4 1", "is a pose"),
        ("cell.json", labelme("linestrip", CLICKS[::-1]), "not two clicks near the centre"),
        ("cell.json", labelme("point", *CLICKS[2:, None]), "only if they are grouped"),
        ("cell.geojson", qupath("Polygon", [closed(TRIANGLE)], "Ignore*"), "QuPath ignores"),
        ("cell.geojson", qupath("LineString", CLICKS, plane={"z": 2}), "on slice 2, but the last is 0"),
    ],
)
def test_what_cannot_be_imported_is_named(imported, name, content, cause):
    with pytest.raises(BoxNetError, match=cause):
        imported(name, content)


def test_the_parts_of_an_object_become_a_group(imported):
    parts = {"segmentation": [TRIANGLE.ravel(), (TRIANGLE + 15).ravel()], "score": 0.9}
    annotation = imported("a.json", coco(parts, {"bbox": [1, 1, 9, 9]}))
    assert annotation.instance_ids() == [1, 1, 2]
    assert [shape.source for shape in annotation.objects] == ["model", "model", None]


def test_twelve_points_are_two_objects(imported):
    assert imported("cell.geojson", qupath("MultiPoint", [*CLICKS, *(CLICKS + 9)])).instance_ids() == [1, 2]


def test_a_cvat_track_is_one_object_across_frames(imported, images):
    frames = [PIL.Image.new("L", (200, 120), value) for value in range(4)]
    frames[0].save(images / "cine.tif", save_all=True, append_images=frames[1:])
    boxes = "".join(f'<box frame="{n}" outside="{n // 3}" xtl="{n}" ytl="4" xbr="40" ybr="30"/>' for n in (1, 2, 3))
    xml = f'<annotations><meta><source>cine.tif</source></meta><track label="duct">{boxes}</track></annotations>'
    assert [(shape.slice, shape.group) for shape in imported("a.xml", xml, "cine").objects] == [(1, 1), (2, 1)]


def test_label_studio_gives_one_annotation_a_task(imported, tmp_path, capsys):
    (task,) = label_studio("rectanglelabels", STUDIO_BOX)
    task["annotations"][0]["updated_at"] = "2024-02"
    task["annotations"] += [{"result": [], "updated_at": "2024-01"}]
    passed_over = {"data": {"image": "other.png"}, "annotations": [{"result": [], "was_cancelled": True}]}
    assert len(imported("a.json", [task, passed_over]).objects) == 1
    assert not (tmp_path / "clicks" / "other.json").exists()
    assert "has 2 annotations" in capsys.readouterr().out


def test_label_studio_may_keep_the_label_in_a_result_of_its_own(imported):
    result = [{"id": "a", "value": STUDIO_BOX | extra} for extra in ({}, {"labels": ["cyst"]})]
    (shape,) = imported("a.json", [{"data": {"scan": "cell.png"}, "annotations": [{"result": result}]}]).objects
    assert shape.label == "cyst"


@pytest.mark.parametrize("names", ["names: [cyst, no]", "names:\n  0: cyst\n  1: no"])
def test_yolo_classes_come_from_the_data_set(imported, tmp_path, names):
    assert imported("labels/train/cell.txt", "1 .5 .5 .1 .1").objects[0].label == "class_001"
    (tmp_path / "sources" / "data.yaml").write_text(names)
    assert imported("labels/train/cell.txt", "1 .5 .5 .1 .1").objects[0].label == "no"
    (tmp_path / "sources" / "data.yaml").write_text(f"{names}\nkpt_shape: [4, 2]")
    with pytest.raises(BoxNetError, match="pose"):
        imported("labels/train/cell.txt", "1 .5 .5 .1 .1")
    (tmp_path / "sources" / "data.yaml").write_text("names:\n\t0: cyst")
    with pytest.raises(BoxNetError, match="line 2 is not valid YAML"):
        imported("labels/train/cell.txt", "1 .5 .5 .1 .1")
