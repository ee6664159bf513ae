from types import SimpleNamespace

import pytest

from boxnet.annotations import Annotation, Shape
from boxnet.datasets.split import held_out
from boxnet.errors import BoxNetError


def cases(count, each=1, label=lambda n: "cell"):
    """Images named p<patient>_<number>, ``each`` to a patient."""
    shapes = [Shape(label=label(n), box=[[0, 0], [4, 0], [4, 4], [0, 4]]) for n in range(count)]
    stems = [f"p{n // each}_{n % each}" for n in range(count)]
    return [
        SimpleNamespace(stem=stem, path=f"{stem}.png", annotation=Annotation(objects=[shape]))
        for stem, shape in zip(stems, shapes, strict=True)
    ]


@pytest.mark.parametrize(("count", "held"), [(19, 0), (20, 2), (85, 8)])
def test_a_tenth_of_twenty_or_more_is_held_out(count, held):
    assert len(held_out(cases(count))) == held
    assert held_out(cases(count)[::-1]) == held_out(cases(count))
    assert held_out(cases(count), "none") == set()


def test_a_patient_is_held_out_whole():
    held = held_out(cases(40, each=5), patient=r"^p(\d+)_")
    assert len(held) == 5 and len({stem.split("_")[0] for stem in held}) == 1
    assert held_out(cases(40, each=40), patient=r"p\d+") == set()


def test_the_only_image_of_a_class_stays_in_training():
    assert held_out(cases(20, label=lambda n: f"kind {n % 19}")) in ({"p0_0"}, {"p19_0"})


def test_a_list_may_hold_names_or_stems_as_windows_saves_them(tmp_path):
    path = tmp_path / "held.txt"
    path.write_bytes(b"\xef\xbb\xbfC:\\scans\\p0_1.PNG\r\n\r\n p2_0 \r\n")
    assert held_out(cases(8, each=2), str(path)) == {"p0_1", "p2_0"}
    assert held_out(cases(8, each=2), str(path), r"p\d+") == {"p0_0", "p0_1", "p2_0", "p2_1"}


@pytest.mark.parametrize(
    ("text", "message"),
    [("p7_0", "'p7_0' is not an annotated"), ("p0_0\np1_0", "no object to"), ("\n", "lists no images")],
)
def test_a_wrong_list_is_named(tmp_path, text, message):
    (tmp_path / "held.txt").write_text(text)
    with pytest.raises(BoxNetError, match=f"held.txt: .*{message}"):
        held_out(cases(2), str(tmp_path / "held.txt"))
