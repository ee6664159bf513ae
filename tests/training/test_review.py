import numpy as np

from boxnet.annotations import Annotation, Shape
from boxnet.annotations.sections import with_sections
from boxnet.datasets.plan import Plan
from boxnet.datasets.planes import make_plane
from boxnet.datasets.view import Window
from boxnet.graphsearch import Boundary
from boxnet.inference.grouping import Searched
from boxnet.training.review import ranked, suspects


def test_a_doubtful_solid_has_one_entry_that_says_where_to_click():
    rejected = Shape(slice=0, box=[(1, 1), (5, 1), (5, 5), (1, 5)], rejected=True)
    solids = [Shape(corners=[(x, 10, -0.5), (x + 20, 30, 4.5)]) for x in (5, 35)]
    annotation, entries = with_sections(Annotation(objects=[rejected, *solids]), 5), []
    for index in range(5):
        shapes = annotation.objects_on(index)
        plane = make_plane(Window(0, 0, 60, 40, index, (60, 40)), shapes, list(shapes))
        found = [Boundary([np.eye(3, 2)], each, hint=(40, 12)) for each in (0.95, 0.2 if index == 3 else 0.6)]
        entries += suspects("a", Searched(plane, None, found), Plan(labels=["object"], colours=1))
    (entry,) = ranked(entries)
    assert (entry["object"], entry["slice"], entry["click"]) == (2, 3, [40, 12]) and "solid" in entry["reason"]
