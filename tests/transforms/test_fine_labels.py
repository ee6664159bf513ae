import numpy as np
from scipy import ndimage

from boxnet.annotations import Annotation, Shape, fill
from boxnet.graphsearch import Boundary
from boxnet.transforms import BoxLabels, FineLabels, Refined


def test_an_object_that_was_not_refined_keeps_its_weak_labels(image, annotation):
    first, second = annotation.objects
    boundaries = [Boundary.outline(first), Boundary(second.outline(), 0.9)]
    fine = FineLabels(classes=["a", "b"])(image, annotation, boundaries)
    weak = BoxLabels(classes=["a", "b"])(image, annotation)
    for ours, theirs in zip(fine, weak, strict=True):
        assert np.array_equal(ours[0, :53], theirs[0, :53])
    assert (fine.weight[0, :53] == 0).any()
    assert np.array_equal(fine.label[0] == 1, fill(second.outline(), (60, 100)).T)


def test_the_cores_of_touching_objects_lie_apart_unless_the_recipe_says_otherwise(image):
    pair = Annotation(objects=[Shape(polygon=[[x, 10], [x + 30, 10], [x + 30, 40], [x, 40]]) for x in (10, 40)])
    boundaries = [Boundary.outline(shape) for shape in pair.objects]
    apart, merged = (FineLabels(separate=separate)(image, pair, boundaries) for separate in (True, False))
    assert [ndimage.label(array)[1] for array in (apart.label, apart.core, merged.core)] == [1, 2, 1]


def test_a_doubtful_boundary_weighs_less(image, annotation):
    def weight(confidence, doubt=0.5):
        boundaries = [Boundary(shape.outline(), confidence) for shape in annotation.objects]
        return FineLabels(doubt=doubt)(image, annotation, boundaries).weight.mean()

    assert weight(0.5) < weight(0.9) < weight(1) == weight(0.5, doubt=0) == 1


def test_doubt_falls_on_the_rim_of_a_mask_and_not_on_the_background(image, annotation):
    label, core, weight = FineLabels()(image, annotation, [Boundary(s.outline(), 0.7) for s in annotation.objects])
    assert (weight[label == 0] >= 1).all() and 0.3 < weight.min() < 0.4
    assert weight[core > 0].mean() > 0.9


def test_doubt_does_not_weaken_the_line_between_two_objects(image):
    pair = Annotation(objects=[Shape(polygon=[[x, 10], [x + 30, 10], [x + 30, 40], [x, 40]]) for x in (10, 40)])
    weight = FineLabels()(image, pair, [Boundary(shape.outline(), 0.5) for shape in pair.objects]).weight[0]
    assert (weight[39:42, 15:35] == 3).all() and (weight[11, 15:35] < 0.4).all()


def test_refinement_as_a_post_stage_follows_the_rough_output(image, annotation):
    only = annotation.replace(objects=annotation.objects[:1])
    whole = fill(only.objects[0].outline(), (60, 100)).T[None]
    notched = whole.copy()
    notched[0, 38:, 31:] = False  # which the clicks do not show
    plain, found = (
        Refined()({"image": image, "clicks": only, "pred": 12.0 * mask - 6})["instances"].numpy()
        for mask in (whole, notched)
    )
    assert (plain == whole).mean() > 0.98
    assert found[whole & ~notched].sum() < plain[whole & ~notched].sum() - 5
