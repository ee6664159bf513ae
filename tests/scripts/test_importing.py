import json

import nibabel
import numpy as np
import PIL.Image
import pytest

from boxnet.annotations import fill, read_clicks
from boxnet.errors import BoxNetError
from boxnet.scripts.cli import main
from boxnet.scripts.importing import import_annotations

HEADER = "image,label,xmin,ymin,xmax,ymax\n"


def square(left, top, side):
    return [[left, top], [left + side, top], [left + side, top + side], [left, top + side], [left, top]]


def feature(label, kind, coordinates):
    return {"geometry": {"type": kind, "coordinates": coordinates}, "properties": {"classification": {"name": label}}}


@pytest.fixture
def run(tmp_path):
    """Write some sources, import their folder for the images "a" and "b 1", and read every clicks file."""
    (tmp_path / "images").mkdir()
    for name in "a", "b 1":
        PIL.Image.new("L", (100, 60)).save(tmp_path / "images" / f"{name}.png")

    def imported(files, out="clicks", **options):
        for name, content in files.items():
            (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / "in" / name).write_text(content if isinstance(content, str) else json.dumps(content))
        import_annotations([tmp_path / "in"], tmp_path / "images", tmp_path / out, **options)
        return {path.stem: read_clicks(path, (100, 60)) for path in (tmp_path / out).iterdir()}

    return imported


def test_a_folder_of_mixed_formats(run, capsys):
    table = HEADER + "a,duct,1,1,9,9\na,duct,1,1,9,9\nB_1.jpg,cyst,1,1,9,9\nc,cyst,1,1,9,9"
    files = {"t.CSV": table, "labels/a.txt": "0 .5 .5 .1 .1", "classes.txt": "vein", "README.txt": "Hi", "._a.xml": "?"}
    labels = {stem: sorted(shape.label for shape in each.objects) for stem, each in run(files).items()}
    assert labels == {"a": ["duct", "vein"], "b 1": ["cyst"]}
    printed = capsys.readouterr().out
    assert "no image is named 'c'" in printed
    assert "README.txt: not a format" in printed
    assert "Objects: cyst (1), duct (1), vein (1)" in printed


def test_a_skipped_shape_is_reported_and_leaves_only_its_image_incomplete(run, capsys):
    clicks = run({"t.csv": HEADER + "a,duct,1,1,9,9\na,duct,200,1,209,9\nb 1,duct,1,1,9,9"})
    assert [clicks[stem].is_complete() for stem in ("a", "b 1")] == [False, True]
    assert "t.csv: line 3: lies outside the image of 100×60 pixels; skipped" in capsys.readouterr().out


def test_a_named_class_becomes_regions_without_its_holes(run):
    rings = [square(0, 0, 50), square(10, 10, 10), square(15, 30, 15)]
    features = [feature("Region*", "Polygon", rings), feature("duct", "Polygon", [square(2, 2, 5)])]
    annotation = run({"a.geojson": features}, region_labels=["region*"])["a"]
    assert ([shape.label for shape in annotation.objects], annotation.is_complete()) == (["duct"], False)
    covered = sum(fill([ring], (60, 100)).astype(int) for ring in annotation.regions_on())
    assert (covered == fill(np.array(rings) - 0.5, (60, 100))).all()


def test_a_region_that_holds_a_skipped_shape_is_dropped(run):
    features = [feature("done", "Polygon", [square(left, 0, 40)]) for left in (0, 50)]
    annotation = run({"a.geojson": [*features, feature("duct", "Point", [20, 20])]}, region_labels=["done"])["a"]
    assert [ring[:, 0].min() for ring in annotation.regions_on()] == [49.5]


def test_a_class_typed_in_several_ways_is_one_class(run, capsys):
    rows = [f"a,{label},{n},1,9,9" for n, label in enumerate(["Duct", "duct", "duct.", "duct", "A", "a"])]
    labels = [shape.label for shape in run({"t.csv": HEADER + "\n".join(rows)})["a"].objects]
    assert labels == ["duct"] * 4 + ["A", "a"]
    assert "'Duct' is taken as 'duct'" in capsys.readouterr().out


def test_a_misspelt_region_class_is_refused(run, tmp_path):
    with pytest.raises(BoxNetError, match="region class 'dnoe'; the classes are done"):
        run({"t.csv": HEADER + "a,done,1,1,9,9"}, region_labels=["dnoe"])
    assert not (tmp_path / "clicks").exists()


def test_an_image_without_shapes_is_background_unless_skipped(run):
    files = {"a.txt": "", "b 1.txt": "0 .5 .5 .1 .1"}
    assert run(files)["a"].is_complete()
    assert list(run(files, "fewer", skip_empty=True)) == ["b 1"]


def test_clicks_are_never_overwritten_silently(run, tmp_path):
    first = run({"a.txt": "0 .5 .5 .1 .1"})
    assert run({}) == first
    with pytest.raises(BoxNetError, match="already holds different clicks"):
        run({"a.txt": "0 .5 .5 .2 .2", "b 1.txt": ""})
    assert [read_clicks(path) for path in (tmp_path / "clicks").iterdir()] == [first["a"]]
    assert run({}, overwrite=True)["a"] != first["a"]


def test_a_source_is_never_overwritten(run):
    with pytest.raises(BoxNetError, match="is a source"):
        run({"a.json": {"shapes": []}}, "in", overwrite=True)


def test_two_sets_with_the_same_names_are_not_mixed(run):
    with pytest.raises(BoxNetError, match="would both be the image 'a'"):
        run({"train/a.txt": "0 .5 .5 .1 .1", "val/a.txt": "0 .2 .2 .1 .1"})


def test_a_damaged_file_stops_the_import(run, tmp_path):
    with pytest.raises(BoxNetError, match=r"z\.xml: not valid XML"):
        run({"a.txt": "0 .5 .5 .1 .1", "z.xml": "<annotations><image"})
    assert not (tmp_path / "clicks").exists()


def test_a_file_of_any_name_serves_the_only_image(run, tmp_path):
    with pytest.raises(BoxNetError, match="no image is named 'export'"):
        run({"export.geojson": [feature("duct", "Polygon", [square(2, 2, 5)])]})
    import_annotations([tmp_path / "in" / "export.geojson"], tmp_path / "images" / "a.png", tmp_path / "clicks")
    assert len(read_clicks(tmp_path / "clicks" / "a.json").objects) == 1


def test_the_command_passes_on_what_settles_a_table(run, tmp_path):
    with pytest.raises(BoxNetError, match="may name the class"):
        run({"a.csv": "Befund,x1,y1,x2,y2\nZyste,20,2,4,3\nleer,,,,"})
    options = ["--column=label=Befund", "--unit=mm", "--spacing=0,5", "--shape=box", "--no-finding=leer", "--merge"]
    folders = [str(tmp_path / "in"), "--images", str(tmp_path / "images"), "--out", str(tmp_path / "clicks")]
    assert main(["import", *folders, *options]) == 0
    annotation = read_clicks(tmp_path / "clicks" / "a.json")
    assert [(shape.label, shape.box[::2]) for shape in annotation.objects] == [("Zyste", ((7.5, 3.5), (39.5, 5.5)))]
    assert annotation.is_complete()


PAGE = "doc_a02617dc490954fe59c8382c7e8dc6203bf230c56b156c7778e09b31f1d43f2b_page_000001"


@pytest.mark.parametrize(
    ("source", "stem", "size", "objects", "complete"),
    [
        ("coco", "image1", (4022, 6033), 1, True),
        ("cvat_xml/datumaro_train.xml", "img0", (8, 8), 2, False),
        ("cvat_xml/docling_009_rotation_on_table.xml", PAGE, (1190, 1684), 39, True),
        ("label_studio/data_keypoints.json", "image1", (216, 174), 1, False),
        ("label_studio/data_obb.json", "image1", (597, 768), 23, True),
        ("labelme", "primitives", (560, 450), 6, False),
        ("pascal_voc", "BloodImage_00000", (640, 480), 20, True),
        ("qupath_geojson", "TD_01_verysmall_mIF", (1000, 1000), 6, False),
        ("yolo", "img_1", (640, 329), 4, True),
        ("yolo_obb", "datumaro_1", (15, 10), 2, True),
    ],
)
def test_files_that_other_tools_wrote(shared, tmp_path, source, stem, size, objects, complete):
    PIL.Image.new("1", size).save(tmp_path / f"{stem}.png")
    import_annotations([shared / "formats" / source], tmp_path, tmp_path / "clicks")
    annotation = read_clicks(tmp_path / "clicks" / f"{stem}.json", size)
    assert (len(set(annotation.instance_ids())), annotation.is_complete()) == (objects, complete)


def test_slicer_landmarks_are_not_clicks(shared, tmp_path):
    nibabel.save(nibabel.Nifti1Image(np.zeros((9, 9, 9), np.uint8), np.diag([2, 2, 2, 1])), tmp_path / "A_J.nii")
    with pytest.raises(BoxNetError, match="has 51 points"):
        import_annotations([shared / "formats" / "slicer"], tmp_path, tmp_path / "clicks")
