import re
import shutil
from dataclasses import replace

import PIL.Image
import pytest

from boxnet.errors import BoxNetError
from boxnet.scripts import Model, predict


def test_the_report_puts_an_empty_field_first_and_names_a_failure_without_its_path(trained, generated, tmp_path):
    images = shutil.copytree(generated / "images", tmp_path / "private/images")
    PIL.Image.new("RGB", (128, 96), "white").save(images / "blank & white.png")
    (images / "cut.png").write_bytes((images / "generated_00.png").read_bytes()[:300])
    with pytest.raises(BoxNetError):
        predict(trained, images, out=tmp_path / "out")
    page = (tmp_path / "out/report.html").read_text("utf-8")
    first = re.search(r'(?s)id="first".*?class="name">(.*?)<.*?class="quiet">(.*?)<', page)
    assert first.groups() == ("blank &amp; white", "nothing was found; objects: 0")
    assert "cut.png: cannot be read" in page and "private" not in page
    objects = (tmp_path / "out/objects.csv").read_text().count("\n") - 1
    assert sum(map(int, re.findall(r"<title>[\d.,]+: (\d+)</title>", page))) == objects > 0
    assert page.count('alt="Objects"') == 7


def test_an_image_unlike_the_training_ones_is_named_on_every_run(trained, own, tmp_path, monkeypatch, capsys):
    segment = Model.segment

    def wary(model, image):
        return replace(segment(model, image), likeness=0.1 if image.stem == "generated_01" else 1.0)

    monkeypatch.setattr(Model, "segment", wary)
    for _ in range(2):
        predict(trained, own / "images", out=tmp_path / "out")
        assert "masks may be wrong: generated_01." in capsys.readouterr().err
    first = re.search(
        r'(?s)id="first".*?class="name">(.*?)<.*?class="quiet">(.*?);',
        (tmp_path / "out/report.html").read_text("utf-8"),
    )
    assert first.groups() == ("generated_01", "unlike the training images")
