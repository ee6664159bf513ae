"""What a table's columns mean. The picture "cell" has 200 by 120 pixels."""

import nibabel
import numpy as np
import pytest
import tifffile

from boxnet.errors import BoxNetError

BOX = "xmin,ymin,xmax,ymax"
RECIST = "x1,y1,x2,y2,x3,y3,x4,y4\n75.3,62.9,44.7,37.1,53.6,57.6,66.4,42.4"


def labels(annotation):
    return [shape.label for shape in annotation.objects]


def two_rows(column, first, second):
    return f"image,{column},{BOX}\ncell,{first},10,12,34,28\ncell,{second},50,30,68,56"


@pytest.fixture
def volume(images):
    nibabel.save(nibabel.Nifti1Image(np.zeros((200, 120, 9), np.uint8), np.diag([2, 2, 2, 1])), images / "ct.nii")


@pytest.fixture
def calibrated(images):
    """A stack with pixels of the given size in microns."""

    def write(size):
        metadata = {"unit": "um", "axes": "ZYX"}
        pixels = np.zeros((5, 120, 200), np.uint8)
        tifffile.imwrite(images / "stack.tif", pixels, imagej=True, resolution=(1 / size, 1 / size), metadata=metadata)

    return write


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (two_rows("class_id", 0, 1), ["class_000", "class_001"]),
        (two_rows("Cell Type", "cell", "cyst"), ["cell", "cyst"]),
        (two_rows("class_id,class_name", "0,duct", "1,cyst"), ["duct", "cyst"]),
        (two_rows("area", "n/a", 4), ["object", "object"]),
        (two_rows("Notes,area", "faint,3", "clear,4"), ["object", "object"]),
    ],
)
def test_a_column_that_names_the_class_is_used(imported, text, expected):
    assert labels(imported("a.csv", text)) == expected


def test_class_numbers_take_their_names_from_a_file(imported, save):
    assert labels(imported("a.csv", two_rows("class", 1, 0), classes=save("n.txt", "duct\ncyst"))) == ["cyst", "duct"]


def test_a_column_that_may_name_the_class_is_asked_about(imported, capsys):
    text = two_rows("Befund", "Zyste", "Gang")
    with pytest.raises(BoxNetError, match=r'may name the class\. Pass --column "label=Befund"'):
        imported("a.csv", text)
    assert labels(imported("a.csv", text, columns=["label=Befund"])) == ["Zyste", "Gang"]
    assert labels(imported("a.csv", text, columns=["label="])) == ["object", "object"]
    assert "columns not used: Befund" in capsys.readouterr().out
    with pytest.raises(BoxNetError, match="has no column 'Befnud'"):
        imported("a.csv", text, columns=["label=Befnud"])
    with pytest.raises(BoxNetError, match="needs ROLE=NAME"):
        imported("a.csv", text, columns=["Befund"])


@pytest.mark.parametrize("column", ["patientId", "Bild", "name"])
def test_a_column_that_holds_the_images_names_is_used(imported, spans, column):
    assert spans(imported("cell.csv", f"{column},{BOX}\ncell,1,2,9,9\nother,3,4,9,9")) == [(1, 2, 9, 9)]


def test_a_column_that_may_name_images_is_asked_about(imported):
    with pytest.raises(BoxNetError, match="'slide' may name the image"):
        imported("cell.csv", f"slide,{BOX}\nS1,1,2,9,9\nS2,3,4,9,9")
    assert len(imported("cell.csv", f"slide,{BOX}\nS1,1,2,9,9\nS1,30,4,39,9").objects) == 2


@pytest.mark.usefixtures("volume")
def test_a_column_that_may_count_slices_is_asked_about(imported):
    text = f"Slice No,{BOX}\n4,1,2,9,9"
    with pytest.raises(BoxNetError, match="'Slice No' may count slices from 0"):
        imported("ct.csv", text)
    assert imported("ct.csv", text, "ct", columns=["slice=Slice No"]).objects[0].slice == 4
    assert imported("cell.csv", text).objects[0].slice is None


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("Image Index,Finding Label,Bbox [x,y,w,h],,,\ncell.png,Mass,10.5,12.5,24,16,,,", []),
        ("label,bbox_xmin,bbox_ymin,bbox_xmax,bbox_ymax\nMass,10.5,12.5,34.5,28.5", []),
        ("label,x0,y0,x1,y1\nMass,10.5,12.5,34.5,28.5", []),
        ("label,width,height,x,y,w,h\nMass,200,120,10.5,12.5,24,16", []),
        ("label,a,b,c,d\nMass,12.5,10.5,28.5,34.5", ["xmin=b", "ymin=a", "xmax=d", "ymax=c"]),
    ],
)
def test_other_headers_for_a_box(imported, spans, text, columns):
    annotation = imported("cell.csv", text, columns=columns)
    assert (labels(annotation), spans(annotation)) == (["Mass"], [(10.5, 12.5, 34.5, 28.5)])


@pytest.mark.parametrize("row", ["No finding,,,,", "no_finding,0,0,1,1", "Normal,NaN,NaN,NaN,NaN", ",NA,NA,NA,NA"])
def test_no_finding_is_background(imported, row):
    annotation = imported("cell.csv", f"label,{BOX}\n{row}")
    assert (annotation.objects, annotation.is_complete()) == ((), True)


def test_a_finding_without_a_box_is_not_background(imported):
    text = f"image,label,{BOX}\ncell,Mass,,,,\nother,normal,1,2,9,9"
    assert not imported("a.csv", text).is_complete()
    assert labels(imported("a.csv", text, "other")) == ["normal"]
    assert imported("a.csv", text, no_finding=["mass"]).is_complete()


def test_a_lesion_that_three_readers_box_is_one_object(imported, spans, capsys):
    rows = "\nR1,9,12,34,28\nR2,10,12,35,28\nR3,11,12,36,28\nR3,50,30,68,56"
    assert spans(imported("cell.csv", f"rad_id,{BOX}{rows}")) == [(10, 12, 35, 28), (50, 30, 68, 56)]
    assert len(imported("cell.csv", f"rad_id,{BOX}{rows.replace('R1', 'R3').replace('R2', 'R3')}").objects) == 4
    assert "Nearly identical objects, all kept" in capsys.readouterr().out


def test_a_table_for_an_image_of_another_size_is_left_out(imported):
    with pytest.raises(BoxNetError, match="100×60 pixels, but that image has 200×120"):
        imported("cell.csv", f"width,height,{BOX}\n100,60,5,6,17,14")
    with pytest.raises(BoxNetError, match="100×60 pixels"):
        imported("cell.csv", "image_width,image_height,x,y,width,height\n100,60,5,6,17,14")
    assert len(imported("cell.csv", f"width,height,{BOX}\n12,8,0,0,12,8").objects) == 1  # the box's own


def test_a_confidence_marks_a_prediction_but_a_grade_does_not(imported):
    assert imported("a.csv", two_rows("score", "9E-01", 1)).objects[1].source == "model"
    assert imported("a.csv", two_rows("score", 3, 1)).objects[1].source is None


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("xmin (µm),ymin (µm),xmax (µm),ymax (µm)\n5,6,17,15", {}),
        ("xmin_mm,ymin_mm,xmax_mm,ymax_mm\n0.005,0.006,0.017,0.015", {}),
        (f"{BOX}\num,um,um,um\n5,6,17,15", {}),
        (f"{BOX}\n5 µm,6 µm,17 µm,15 µm", {}),
        (f"{BOX},unit\n5,6,17,15,microns", {}),
        (f"{BOX}\n5,6,17,15", {"unit": "um"}),
        (f"{BOX}\n0.05,0.1,0.17,0.25", {}),
        (f"{BOX}\n9.5,11.5,33.5,29.5", {}),
    ],
)
def test_units_become_pixels(imported, spans, text, options):
    assert spans(imported("cell.csv", text, spacing=0.0005, **options)) == [(9.5, 11.5, 33.5, 29.5)]


@pytest.mark.usefixtures("volume")
def test_millimetres_need_a_pixel_size_and_an_origin(imported):
    text = "slice,xmin_mm,ymin_mm,xmax_mm,ymax_mm\n0,5,6,17,15"
    with pytest.raises(BoxNetError, match="states no pixel size; pass --spacing"):
        imported("cell.csv", text)
    with pytest.raises(BoxNetError, match="scanner's space"):
        imported("ct.csv", text)


def test_imagej_boxes_are_upright_and_their_label_names_the_image(imported, spans):
    rows = "1,cell.png,10,12,24,16,90\n2,cell.png:duct,50,30,18,26,35\n3,other.png:0012-0034,1,1,5,5,0"
    annotation = imported("Results.csv", f" ,Label,BX,BY,Width,Height,Angle\n{rows}")
    assert spans(annotation) == [(9.5, 11.5, 33.5, 27.5), (49.5, 29.5, 67.5, 55.5)]
    assert labels(annotation) == ["object", "duct"]
    assert labels(imported("cell_Results.csv", " ,Label,BX,BY,Width,Height\n1,cyst,10,12,24,16")) == ["cyst"]


@pytest.mark.parametrize(
    ("size", "row"), [(0.5, "5,6,12,8"), (0.3217, "3.217,3.860,7.721,5.147"), (0.3217, "10,12,24,16")]
)
def test_imagej_measures_in_the_images_unit_and_counts_slices_from_1(imported, spans, calibrated, size, row):
    calibrated(size)
    annotation = imported("stack.csv", f" ,BX,BY,Width,Height,Slice\n1,{row},5", "stack")
    assert spans(annotation) == [pytest.approx((9.5, 11.5, 33.5, 27.5), abs=0.01)]
    assert annotation.objects[0].slice == 4


def test_imagej_points_are_calibrated_too(imported, calibrated):
    calibrated(0.5)
    clicks = [(52, 60), (70, 66), (66, 41), (55, 84), (20, 50), (101, 77)]
    rows = "".join(f"\n{n},0,{x / 2},{y / 2},1" for n, (x, y) in enumerate(clicks))
    (shape,) = imported("stack.csv", f" ,Mean,X,Y,Slice{rows}", "stack").objects
    assert (shape.slice, shape.clicks) == (0, tuple(clicks))


def test_a_scale_that_only_imagej_knew_is_asked_for(imported, spans):
    text = " ,BX,BY,Width,Height\n1,2.5,3,6,4"
    with pytest.raises(BoxNetError, match="pass --unit"):
        imported("cell.csv", text)
    assert spans(imported("cell.csv", text, spacing=0.00025)) == [(9.5, 11.5, 33.5, 27.5)]


def test_two_diameters_give_a_box_along_the_longer(imported):
    (shape,) = imported("cell.csv", RECIST).objects
    assert shape.tilted_box.size == pytest.approx([40, 19.9], abs=0.05)
    assert len(imported("cell.csv", RECIST, shape="extremes").objects[0].clicks) == 4
    extremes = "x1,y1,x2,y2,x3,y3,x4,y4\n66,41,55,84,20,50,101,77"
    assert len(imported("cell.csv", extremes).objects[0].clicks) == 4


def test_one_diameter_is_no_box(imported, spans):
    text = "image,x1,y1,x2,y2\ncell,40,50,80,53"
    with pytest.raises(BoxNetError, match="is one diameter"):
        imported("recist.csv", text)
    for doubtful in text, text.replace("53", "20"):
        with pytest.raises(BoxNetError, match="--shape box or --shape diameters"):
            imported("a.csv", doubtful)
    assert spans(imported("a.csv", text, shape="box")) == [(40, 50, 80, 53)]
    assert spans(imported("a.csv", text.replace("53", "70"))) == [(40, 50, 80, 70)]
    (shape,) = imported("a.csv", f"{text}\ncell,60,41,59,61", shape="diameters").objects
    assert len(shape.clicks) == 6
