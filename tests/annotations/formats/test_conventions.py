"""What each tool means by things that look like plain shapes."""

import io
import json
import zipfile

import numpy as np
import pytest
import tifffile
from roifile import ROI_TYPE, ImagejRoi

from boxnet.annotations import fill, read_clicks
from boxnet.annotations.formats.imagej import class_names
from boxnet.errors import BoxNetError
from boxnet.imaging import Instances, open_image
from boxnet.outputs.exporting import export_image, finish_export
from boxnet.scripts.importing import import_annotations

CLICKS = np.array([[52, 60], [70, 66], [66, 41], [55, 84], [20, 50], [101, 77]])


def square(left, top, side):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side]]


def pixels(shape):
    return fill(shape.outline(), (120, 200)).sum()


def labelme(*shapes):
    return {"shapes": [{"label": label, "shape_type": kind, "points": points} for label, kind, points in shapes]}


def test_labelme_background_cuts_a_hole_and_ignore_is_unknown(imported):
    areas = {"duct": square(10, 10, 40), "_background_": square(20, 20, 10), "__ignore__": square(100, 30, 20)}
    annotation = imported("cell.json", labelme(*((label, "polygon", ring) for label, ring in areas.items())))
    (duct,) = annotation.objects
    assert (duct.label, pixels(duct), annotation.is_complete()) == ("duct", 1500, False)
    known = sum(fill([ring], (120, 200)) for ring in annotation.regions_on())
    assert (known.sum(), known[30:50, 100:120].any()) == (200 * 120 - 400, False)


def test_labelme_background_leaves_later_shapes_and_boxes_whole(imported):
    shapes = [("cyst", "rectangle", [[5, 5], [20, 20]]), ("_background_", "polygon", square(0, 0, 100))]
    annotation = imported("cell.json", labelme(*shapes, ("background", "polygon", square(10, 10, 40))))
    box, later = annotation.objects
    assert (bool(box.box), later.label, pixels(later), annotation.is_complete()) == (True, "background", 1600, True)


def test_labelme_circles_make_a_ring(imported):
    circles = [("duct", "circle", [[60, 60], [90, 60]]), ("_background_", "circle", [[60, 60], [70, 60]])]
    assert pixels(*imported("cell.json", labelme(*circles)).objects) == pytest.approx(np.pi * 800, rel=0.01)


@pytest.mark.parametrize(
    ("text", "kind", "source"),
    [
        ("0 .1 .1 .9 .1 .55 .8 .45 .8", "polygon", None),
        ("0 .1 .1 .9 .1 .9 .8 .1 .8", "box", None),
        ("0 .1 .1 .9 .1 .9 .8 .1 .8 .75", "box", "model"),
        ("0 .5 .5 .4 .3 .91", "box", "model"),
        ("0 .5 .5 .4 .3 .91 7", "box", "model"),
        ("0 .5 .5 .4 .3 7", "box", "model"),
        ("0 .5 .5 .4 .3 .91 .7", "polygon", None),
        ("0 .1 .1 .9 .1 .55 .8 .45 1", "polygon", None),
        ("0 .1 .1 .9 .1 .5 .8 .91", "polygon", "model"),
    ],
)
def test_a_yolo_line_is_read_by_itself(imported, text, kind, source):
    (shape,) = imported("cell.txt", text).objects
    assert getattr(shape, kind)
    assert shape.source == source


def aperio(*layers):
    def region(points, kind=0, negative=0, text=""):
        vertices = "".join(f'<Vertex X="{x}" Y="{y}"/>' for x, y in points)
        return f'<Region Type="{kind}" NegativeROA="{negative}" Text="{text}"><Vertices>{vertices}</Vertices></Region>'

    content = (
        f'<Annotation Id="{number}" Name="{name}"><Regions>{"".join(region(*each) for each in regions)}</Regions>'
        for number, (name, regions) in enumerate(layers, 1)
    )
    return f"<Annotations>{'</Annotation>'.join(content)}</Annotation></Annotations>"


def test_imagescope_layers_are_classes_and_the_negative_pen_cuts_its_own(imported, spans):
    ducts = "duct", [(square(20, 20, 10), 0, 1), (square(10, 10, 40),)]
    unnamed = "", [(square(15, 15, 30),), ([(60, 40), (140, 80)], 2, 0, "mitosis"), (square(150, 5, 9), 1)]
    annotation = imported("cell.xml", aperio(ducts, unnamed))
    assert [shape.label for shape in annotation.objects] == ["duct", "layer 2", "mitosis", "layer 2"]
    assert [pixels(shape) for shape in annotation.objects[:2]] == [1500, 900]
    assert spans(annotation)[2:] == [(59.5, 39.5, 139.5, 79.5), (149.5, 4.5, 158.5, 13.5)]
    with pytest.raises(BoxNetError, match="such as an arrow"):
        imported("cell.xml", aperio(("duct", [([(1, 1), (9, 9)], 3)])))


def archive(files):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as file:
        for name, data in files.items():
            file.writestr(name, data)
    return buffer.getvalue()


def roi_set():
    points = ImagejRoi.frompoints(CLICKS, name="0060-0052")
    points.roitype = ROI_TYPE.POINT
    rois = [
        ImagejRoi(roitype=ROI_TYPE.RECT, left=10, top=12, right=34, bottom=28, name="duct"),
        ImagejRoi(roitype=ROI_TYPE.OVAL, left=50, top=30, right=68, bottom=56, name="duct-1"),
        ImagejRoi.frompoints([[10, 20], [90, 30], [40, 100]], name="cyst"),
        points,
    ]
    return archive({f"{roi.name}.roi": roi.tobytes() for roi in rois} | {"__MACOSX/._duct.roi": b"?"})


@pytest.mark.parametrize("name", ["cell.zip", "cell_RoiSet.zip", "cell_rois.zip", "cell/RoiSet.zip"])
def test_an_imagej_roi_set(imported, spans, name):
    annotation = imported(name, roi_set())
    assert [shape.label for shape in annotation.objects] == ["duct", "duct", "cyst", "object"]
    assert spans(annotation)[:3] == [(9.5, 11.5, 33.5, 27.5), (49.5, 29.5, 67.5, 55.5), (9.5, 19.5, 89.5, 99.5)]
    assert (annotation.objects[3].points == CLICKS).all()


def test_a_damaged_roi_set_or_another_archive_is_refused_by_name(imported, mutate):
    with pytest.raises(BoxNetError, match="not a format"):
        imported("cell.zip", archive({"notes.txt": "?"}))
    roi = ImagejRoi.frompoints([[10, 20], [90, 30], [40, 100.5]], name="cyst").tobytes()
    refusals = []
    for seed in range(60):
        for name, data in ("cell.zip", roi_set()), ("cell.roi", roi):
            try:
                imported(name, mutate(data, seed))
            except BoxNetError as error:
                refusals.append(name in str(error))
    assert set(refusals) == {True}


def test_numbers_that_tell_rois_apart_are_no_classes():
    names = ["cell_1", "cell_2", "CD3", "CD8", "class_002-17-4", "0003-0120-0340", "T-cell"]
    classes = class_names(names)
    assert [classes[name] for name in names] == ["cell", "cell", "CD3", "CD8", "class_002", None, "T-cell"]


def test_an_exported_roi_set_imports_to_the_same_voxels(tmp_path, images):
    ids = np.zeros((3, 120, 200), int)
    ids[1:, 10:50, 10:50], ids[1, 20:30, 20:30], ids[0, 5:9, 100:140] = 1, 0, 2
    tifffile.imwrite(images / "stack.tif", ids.astype(np.uint8), photometric="minisblack")
    instances = Instances(ids, np.array([0, 1, 3]), np.ones(3))
    export_image("imagej", tmp_path, open_image(images / "stack.tif"), instances, ["duct", "", "cyst"])
    import_annotations([tmp_path / "imagej"], images, tmp_path / "clicks")
    annotation, found = read_clicks(tmp_path / "clicks/stack.json"), np.zeros_like(ids)
    for shape in annotation.objects:
        found[shape.slice][fill(shape.outline(), (120, 200))] = {"duct": 1, "cyst": 2}[shape.label]
    assert (found == ids).all()
    assert annotation.label_counts() == {"duct": 1, "cyst": 1}


def leica_slide(path, left, top):
    """A slide of 1024 pixels a side, of which 256 were scanned. Lengths in its header are in nanometres."""

    def image(page, pixels, length, x, y):
        size = f'sizeX="{pixels}" sizeY="{pixels}"'
        return (
            f'<image><pixels {size}><dimension {size} r="0" ifd="{page}"/></pixels>'
            f'<view sizeX="{length}" sizeY="{length}" offsetX="{500 * x}" offsetY="{500 * y}"/>'
            "<scanSettings><objectiveSettings><objective>20</objective></objectiveSettings>"
            "<illuminationSettings><illuminationSource>brightfield</illuminationSource>"
            "</illuminationSettings></scanSettings></image>"
        )

    header = (
        '<?xml version="1.0"?><scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">'
        f'<collection sizeX="512000" sizeY="512000">{image(0, 64, 512000, 0, 0)}{image(1, 256, 128000, left, top)}'
        "</collection></scn>"
    )
    with tifffile.TiffWriter(path) as file:
        for side, description in (64, header), (256, None):
            file.write(np.zeros((side, side, 3), np.uint8), tile=(64, 64), description=description, metadata=None)


@pytest.mark.parametrize(("left", "top"), [(300, 400), (0, 0)])
def test_qupath_counts_from_the_scanned_area(imported, spans, images, tmp_path, left, top):
    leica_slide(images / "s.scn", left, top)
    feature = {"geometry": {"type": "Polygon", "coordinates": [square(10, 12, 20)]}}
    assert spans(imported("s.geojson", feature, "s")) == [(left + 9.5, top + 11.5, left + 29.5, top + 31.5)]
    ids = np.zeros((1, 1024, 1024), int)
    ids[0, top + 12 : top + 32, left + 10 : left + 30] = 1
    export_image("geojson", tmp_path, open_image(images / "s.scn"), Instances(ids, np.arange(2), np.ones(2)), ["a"])
    (exported,) = json.loads((tmp_path / "geojson/s.geojson").read_text())["features"]
    assert sorted(exported["geometry"]["coordinates"][0][:4]) == sorted(square(10, 12, 20))


def test_coco_has_no_category_for_a_number_without_a_class(tmp_path, images):
    instances, labels = Instances(np.ones((1, 120, 200), int), np.array([0, 3]), np.ones(2)), ["duct", "", "cyst"]
    export_image("coco", tmp_path, open_image(images / "cell.png"), instances, labels)
    finish_export("coco", tmp_path, ["cell"], labels)
    content = json.loads((tmp_path / "coco/annotations.json").read_text())
    assert content["categories"] == [{"id": 1, "name": "duct"}, {"id": 3, "name": "cyst"}]
    assert content["annotations"][0]["category_id"] == 3
