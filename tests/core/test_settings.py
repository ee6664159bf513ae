import pytest

from boxnet.errors import BoxNetError
from boxnet.settings import as_spacing


@pytest.mark.parametrize(
    ("value", "sizes"),
    [("0,5", (0.5,)), ("1,05", (1.05,)), ("1.0,5", (1, 5)), ("1,1,5", (1, 1, 5)), ((1, 5), (1, 5)), (2, (2,))],
)
def test_a_spacing_with_one_reading(value, sizes):
    assert as_spacing(value) == sizes


def test_a_comma_between_whole_numbers_is_refused_with_both_readings():
    with pytest.raises(BoxNetError, match=r"may mean 1\.25 mm, or 1 × 25 mm"):
        as_spacing("1,25")
