import numpy as np
import PIL.Image
import pydicom
import pytest

from boxnet.annotations import Annotation, Shape, write_clicks
from boxnet.datasets.cases import load_cases
from boxnet.datasets.split import held_out
from boxnet.errors import BoxNetError


def picture(folder, stem, number):
    PIL.Image.fromarray(np.full((8, 8), number, np.uint8)).save(folder / f"{stem}.png")


@pytest.fixture
def cases(tmp_path_factory):
    """Images named p<patient>_<number>, ``each`` to a patient."""

    def make(count, each=1, label=lambda n: "cell", name="p{}_{}", save=picture, shape=None, file=None):
        folder = tmp_path_factory.mktemp("cases")
        (folder / "images").mkdir()
        for n in range(count):
            save(folder / "images", stem := name.format(n // each, n % each), n)
            box = Shape(label=label(n), box=[[0, 0], [4, 0], [4, 4], [0, 4]], **shape(n) if shape else {})
            write_clicks(folder / f"clicks/{stem}.json", Annotation(objects=[box], **file(n) if file else {}))
        return load_cases(folder / "images", folder / "clicks")

    return make


@pytest.mark.parametrize(("count", "held"), [(19, 0), (20, 2), (85, 8)])
def test_a_tenth_of_twenty_or_more_is_held_out(cases, count, held):
    assert len(held_out(cases(count))) == held
    assert held_out(cases(count)[::-1]) == held_out(cases(count))
    assert held_out(cases(count), "none") == set()


def test_a_patient_is_held_out_whole(cases):
    held = held_out(cases(40, each=5), patient=r"^p(\d+)_")
    assert len(held) == 5 and len({stem.split("_")[0] for stem in held}) == 1
    assert held_out(cases(40, each=40), patient=r"p\d+") == set()


def test_the_only_image_of_a_class_stays_in_training(cases):
    assert held_out(cases(20, label=lambda n: f"kind {n % 19}")) in ({"p0_0"}, {"p19_0"})


def test_a_list_may_hold_names_or_stems_as_windows_saves_them(cases, tmp_path):
    path = tmp_path / "held.txt"
    path.write_bytes(b"\xef\xbb\xbfC:\\scans\\p0_1.PNG\r\n\r\n p2_0 \r\n")
    assert held_out(cases(8, each=2), str(path)) == {"p0_1", "p2_0"}
    assert held_out(cases(8, each=2), str(path), r"p\d+") == {"p0_0", "p0_1", "p2_0", "p2_1"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("p7_0", "'p7_0' is not an annotated"), ("p0_0\np1_0", "no object to"), ("\n", "lists no images")],
)
def test_a_wrong_list_is_named(cases, tmp_path, text, message):
    (tmp_path / "held.txt").write_text(text)
    with pytest.raises(BoxNetError, match=f"held.txt: .*{message}"):
        held_out(cases(2), str(tmp_path / "held.txt"))


def patients(stems):
    return {stem.split("_")[0] for stem in stems}


@pytest.mark.parametrize("name", ["patient{}_frame{}", "sub-{}_{}", "Case {}_{}"])
def test_a_patient_that_the_names_tell_is_held_out_whole(cases, name):
    held = held_out(cases(40, each=4, name=name))
    assert len(held) == 4 and len(patients(held)) == 1


def test_so_is_one_that_dicom_tells(cases):
    def save(folder, stem, number):
        file = pydicom.Dataset()
        file.SOPClassUID, file.PatientID = pydicom.uid.SecondaryCaptureImageStorage, stem.split("_")[0]
        file.SeriesInstanceUID = pydicom.uid.generate_uid()
        file.set_pixel_data(np.full((8, 8), number, np.uint8), "MONOCHROME2", 8)
        file.save_as(folder / f"{stem}.dcm", enforce_file_format=True)

    held = held_out(cases(40, each=4, save=save))
    assert len(held) == 4 and len(patients(held)) == 1


def test_copies_of_an_image_stay_on_one_side(cases):
    held = held_out(cases(40, each=4, save=lambda folder, stem, number: picture(folder, stem, number // 4)))
    assert len(held) == 4 and len(patients(held)) == 1


def test_the_only_complete_images_are_not_all_held_out(cases):
    usual = held_out(cases(20))
    held = held_out(cases(20, file=lambda n: {"complete": f"p{n}_0" in usual}))
    assert len(held) == 2 and usual - held


def test_accepted_predictions_are_never_held_out(cases):
    held = held_out(cases(20, shape=lambda n: {"source": "model"} if n > 4 else {}))
    assert len(held) == 2 and patients(held) <= {"p0", "p1", "p2", "p3", "p4"}


def test_an_earlier_split_is_kept_and_topped_up_from_new_images(cases, tmp_path):
    every = cases(40, each=2, name="case{}_{}")
    trained = {case.stem for case in every if case.stem < "case5" and case.stem != "case0_1"} - {"case0_0"}
    held = held_out(every, held={"case0_0"}, trained=trained)
    assert len(held) == 4 and held > {"case0_0", "case0_1"} and not held & trained
    assert held_out(every[:6], held={"case0_0"}) == {"case0_0", "case0_1"}
    (tmp_path / "held.txt").write_text("case1_0")
    with pytest.raises(BoxNetError, match="learnt from 'case1_0'"):
        held_out(every, str(tmp_path / "held.txt"), trained={"case1_1"})


def test_folds_part_the_patients_evenly_and_spread_a_rare_class(cases):
    every = cases(18, each=2, name="case{}_{}", label=lambda n: "rare" if n in (0, 6) else "cell")
    folds = [held_out(every, f"{number}/3") for number in (1, 2, 3)]
    assert sorted(stem for fold in folds for stem in fold) == [case.stem for case in every]
    assert [(len(fold), len(patients(fold))) for fold in folds] == [(6, 3)] * 3
    assert not any(fold >= {"case0_0", "case3_0"} for fold in folds)


@pytest.mark.parametrize(
    ("fold", "message"), [("1/4", "images are of 3"), ("3/2", "as 2/5"), ("2/2", "1 of 2: leaves")]
)
def test_folds_that_cannot_be_are_refused(cases, fold, message):
    with pytest.raises(BoxNetError, match=message):
        held_out(cases(3, label=lambda n: "cell" if n else "rare"), fold)
