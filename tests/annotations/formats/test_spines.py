import numpy as np
import pytest
from roifile import ROI_TYPE, ImagejRoi

from boxnet.errors import BoxNetError

WAVE = np.c_[np.arange(20, 180), 60 + 20 * np.sin(np.arange(160) / 25)]


def line(points):
    return {"type": "Feature", "geometry": {"type": "LineString", "coordinates": points}}


@pytest.mark.parametrize("count", [3, 4, 5, 6, 12, 160])
def test_a_polyline_along_an_object_is_a_spine(imported, count):
    points = WAVE[np.linspace(0, 159, count).astype(int)]
    (shape,) = imported("cell.geojson", line(points)).objects
    assert shape.tube.locate(points - 0.5)[1].max() < 0.3 and len(shape.spine) < 40


def test_clicks_with_one_missing_are_no_spine(imported):
    with pytest.raises(BoxNetError, match="has 5 points"):
        imported("cell.geojson", line([[48, 50], [52, 50], [50, 30], [50, 70], [20, 50]]))


def test_imagej_gives_a_line_its_width(imported):
    roi = ImagejRoi.frompoints(WAVE[::40].astype(int))
    roi.roitype, roi.stroke_width = ROI_TYPE.POLYLINE, 10
    (shape,) = imported("cell.roi", roi.tobytes()).objects
    assert shape.tube.usual_radius == pytest.approx(5, abs=0.4)
