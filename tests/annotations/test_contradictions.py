import pytest

from boxnet.annotations import Annotation, Shape
from boxnet.annotations.clicks_file import misfits
from boxnet.annotations.contradictions import warnings
from boxnet.annotations.sections import with_sections

CLICKS = {"clicks": [(10, 40), (70, 40), (40, 10), (40, 70)], "group": 1}
HOLE = {"clicks": [(30, 40), (50, 40), (40, 30), (40, 50)], "group": 1, "hole": True}


def test_one_pixel_cannot_be_in_and_out_of_one_object():
    body = Shape(**CLICKS, inside=[(20.2, 40)])
    (line,) = misfits(Annotation(objects=[body, Shape(group=1, outside=[(19.8, 40.3)])]), (99, 99))
    assert line.startswith("object 2: the 'outside' point at (19.8, 40.3) contradicts a point of object 1")
    assert not list(misfits(Annotation(objects=[body, Shape(**CLICKS | {"group": 2}, outside=[(20, 40)])]), (99, 99)))


@pytest.mark.parametrize(
    ("entries", "cause"),
    [
        ([CLICKS, {"group": 1, "inside": [(90, 40)]}], "at (90, 40), an 'inside' point contradicts the extreme points"),
        ([CLICKS | {"inside": [(40, 41)]}, HOLE], "at (40, 41), an 'inside' point contradicts a hole"),
        ([{"spine": [(5, 5), (45, 5)], "outside": [(20, 5)]}], "at (20, 5), an 'outside' point contradicts the spine"),
        ([CLICKS | {"edge": [(72, 44)], "outside": [(60, 60)]}, HOLE], None),
    ],
)
def test_a_correction_that_overrules_other_clicks_is_named(entries, cause):
    lines = list(warnings(with_sections(Annotation(objects=entries))))
    assert [line.startswith(f"object 1: {cause}") for line in lines] == [True] * bool(cause)
