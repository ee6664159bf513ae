"""The rule for outputs, on an image's files and on the tables."""

import csv
import json

import numpy as np
import PIL.Image
import pydicom
import pydicom.data
import pytest

from boxnet import ledger
from boxnet.folder import write_record
from boxnet.imaging import Instances, open_image
from boxnet.outputs.results import Results
from boxnet.outputs.slide import write_slide

LABELS = ["cell", "nucleus"]


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def image(tmp_path):
    PIL.Image.new("L", (20, 10)).save(tmp_path / "a.png")
    return open_image(tmp_path / "a.png")


def found(width=4):
    ids = np.zeros((1, 10, 20), np.uint16)
    ids[0, 1:4, :width], ids[0, 5:8, :width] = 1, 2
    return Instances(ids, np.arange(3), np.array([0, 0.5, 0.75]))


def run(out, image, width=4, labels=LABELS, exports=()):
    """As ``fit`` does: clear what is outdated, then write."""
    results, made_from = Results(out, labels, exports), {"run": f"{width} {labels}"}
    if not results.has(image.stem, made_from):
        results.remove(image.stem)
        results.write(image, found(width), made_from)
    results.finish()
    assert results.has(image.stem, made_from) or results.failures([image.stem])
    return results


def pixels(path):
    return np.array(PIL.Image.open(path))


def paint(path, value):
    values = pixels(path)
    values[5:8, 10:12] = value
    PIL.Image.fromarray(values).save(path)
    return path.read_bytes()


def table(out, *columns):
    with (out / "objects.csv").open(newline="") as file:
        return [tuple(row[column] for column in columns) for row in csv.DictReader(file)]


def test_untouched_files_are_replaced_without_a_word(out, image, capsys, contents):
    run(out, image, exports=["coco"])
    run(out, image, width=5)
    run(out.with_name("fresh"), image, width=5, exports=["coco"])
    assert contents(out) == contents(out.with_name("fresh"))
    assert not capsys.readouterr().err


def test_a_corrected_mask_stays_and_classes_table_and_exports_follow_it(out, image, capsys):
    run(out, image, exports=["geojson"])
    corrected = paint(out / "masks/a.png", 2)
    for width in (4, 5, 6):
        run(out, image, width, exports=["geojson"])
        assert (out / "masks/a.png").read_bytes() == corrected
        assert np.array_equal(pixels(out / "classes/a.png"), pixels(out / "masks/a.png"))
        assert table(out, "class", "pixels") == [("cell", "12"), ("nucleus", "18")]
        assert "MultiPolygon" in (out / "geojson/a.geojson").read_text()
        told = capsys.readouterr().err
        assert "masks/a.png" in told and "To train on them: boxnet fit IMAGES --masks" in told
    (out / "masks/a.png").unlink()
    run(out, image, 6)
    assert np.array_equal(pixels(out / "masks/a.png"), found(6).ids[0])


def test_a_new_object_takes_the_class_that_was_painted_for_it(out, image):
    run(out, image)
    paint(out / "masks/a.png", 7)
    classes = paint(out / "classes/a.png", 2)
    run(out, image, 5)
    assert (out / "classes/a.png").read_bytes() == classes
    assert table(out, "id", "class", "confidence")[-1] == ("7", "nucleus", "1.0")


def test_corrected_classes_are_set_aside_when_their_numbers_change_meaning(out, image):
    run(out, image)
    classes = paint(out / "classes/a.png", 2)
    run(out, image, labels=["nucleus", "vessel"])
    assert (out / "kept/1/classes/a.png").read_bytes() == classes
    assert np.array_equal(pixels(out / "classes/a.png"), found().class_map()[0])


def test_a_corrected_mask_outlives_its_image(out, image):
    results = run(out, image)
    corrected = paint(out / "masks/a.png", 2)
    results.remove("a")
    results.finish()
    assert (out / "masks/a.png").read_bytes() == corrected and (out / "classes/a.png").exists()
    assert table(out) == []


def test_a_mask_with_no_recorded_hash_counts_as_corrected(out, image):
    run(out, image)
    write_record(out / ".receipts/a.json", {"made_from": {"run": "0"}, "files": ["masks/a.png", "classes/a.png"]})
    run(out, image, 5)
    assert np.array_equal(pixels(out / "masks/a.png"), found(4).ids[0])
    assert table(out, "pixels") == [("12",), ("12",)]


@pytest.mark.parametrize("length", [0, 50])
def test_a_damaged_mask_is_made_again(out, image, length):
    run(out, image)
    whole = (out / "masks/a.png").read_bytes()
    (out / "masks/a.png").write_bytes(whole[:length])
    run(out, image)
    assert (out / "masks/a.png").read_bytes() == whole


def test_an_edited_export_stays_and_each_edited_table_is_set_aside(out, image, capsys):
    run(out, image, exports=["geojson"])
    (out / "geojson/a.geojson").write_text("edited")
    for number in (1, 2):
        (out / "objects.csv").write_text(f"notes {number}")
        run(out, image, 4 + number, exports=["geojson"])
        assert "objects.csv is not as BoxNet wrote it" in capsys.readouterr().err
    assert [path.read_text() for path in sorted(out.glob("kept/*/objects.csv"))] == ["notes 1", "notes 2"]
    assert (out / "geojson/a.geojson").read_text() == "edited"
    assert table(out, "pixels") == [("18",), ("18",)]


@pytest.mark.parametrize("moves", range(4))
def test_after_a_kill_no_file_is_taken_for_a_persons(out, image, monkeypatch, moves):
    run(out, image)
    left, replace = iter(range(moves)), ledger.replace
    with monkeypatch.context() as patch, pytest.raises(StopIteration):
        patch.setattr(ledger, "replace", lambda *paths: (next(left), replace(*paths)))
        run(out, image, 5, labels=["a", "b"])
    run(out, image, 6)
    assert table(out, "pixels") == [("18",), ("18",)] and not (out / "kept").exists()


def test_a_series_that_cannot_be_referred_to_loses_only_its_dicom_seg(out, tmp_path):
    pytest.importorskip("highdicom")
    data = pydicom.dcmread(pydicom.data.get_testdata_file("CT_small.dcm", download=False))
    data.PixelData, data.Rows, data.Columns, data.SOPInstanceUID = bytes(400), 10, 20, ""
    data.save_as(tmp_path / "a.dcm")
    (failure,) = run(out, open_image(tmp_path / "a.dcm"), exports=["dicom-seg", "geojson"]).failures(["a"])
    assert "a.dcm: has no SOPInstanceUID" in failure
    assert len(table(out)) == 2 and len(list(out.glob("masks/a.*"))) == 1 and (out / "geojson/a.geojson").exists()


def test_a_number_that_no_class_has_is_left_out(out):
    Results(out, ["a", "b", "", "d"]).finish()
    assert json.loads((out / "labels.json").read_bytes()) == {"0": "background", "1": "a", "2": "b", "4": "d"}


def test_a_slides_rows_name_parents(out, image):
    results, objects = Results(out, LABELS), found()
    tables = objects.classes, objects.confidence
    write_slide(results, image, lambda area: objects.ids[0][np.ix_(*area)], *tables, {}, parents=np.array([0, 0, 1]))
    assert [(row["parent"], row["whole_pixels"]) for row in results.rows("a")] == [(None, 24), (1, 12)]
