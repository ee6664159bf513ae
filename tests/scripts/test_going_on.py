"""``fit --from``: a second model from a first."""

import json
import shutil

import numpy as np
import pytest

from boxnet.annotations import read_clicks, write_clicks
from boxnet.datasets.earlier import Split
from boxnet.errors import BoxNetError
from boxnet.graphsearch import GraphSearch
from boxnet.imaging import open_image
from boxnet.networks.weights import read_weights
from boxnet.scripts import Model, fit


def split_of(run):
    return json.loads((run / "bundle/configs/split.json").read_bytes())


def change(path, edit):
    clicks = read_clicks(path)
    write_clicks(path, clicks.replace(objects=edit(list(clicks.objects))))


def test_only_a_changed_object_is_searched_again(trained, own, fit_own, monkeypatch, contents):
    change(own / "clicks/generated_01.json", lambda shapes: [*shapes[:-1], shapes[-1].moved(lambda points: points + 1)])
    searched, search = [], GraphSearch.__call__

    def counting(*given, **more):
        searched.extend(found := search(*given, **more))
        return found

    monkeypatch.setattr(GraphSearch, "__call__", counting)
    run = fit_own(from_run=trained)
    assert len(searched) == 1
    before, after = contents(trained / "masks"), contents(run / "masks")
    assert [name for name in after if after[name] != before[name]] == ["generated_01.png"]


def test_a_new_class_follows_the_old_one_which_keeps_its_weights(trained, own, fit_own, tmp_path):
    change(own / "clicks/generated_00.json", lambda shapes: [shapes[0].replace(label="a new one"), *shapes[1:]])
    bundle = shutil.copytree(trained / "bundle", tmp_path / "alone")
    run = fit_own(from_run=bundle, learning_rate=0)
    assert Model.load(run).labels == ["cell", "a new one"]
    before, after = (read_weights(each / "models/model.pt")["head.weight"] for each in (bundle, run / "bundle"))
    assert after[: len(before)].equal(before) and before.any() and not after[len(before) :].any()


def test_a_held_out_image_stays_so_under_another_name_and_a_learnt_one_is_never_held_out(own, fit_own, tmp_path):
    (tmp_path / "held.txt").write_text("generated_02")
    first = fit_own(out=tmp_path / "first", holdout=tmp_path / "held.txt")
    for path in own.glob("*/generated_02.*"):
        path.rename(path.with_stem("renamed"))
    second = fit_own(from_run=first)
    assert split_of(second) == split_of(first) and len(split_of(first)["held_out"]) == 1
    assert list(json.loads((second / "evaluation.json").read_bytes())["per_image"]) == ["renamed"]
    (tmp_path / "held.txt").write_text("generated_00")
    with pytest.raises(BoxNetError, match="earlier model learnt from"):
        fit_own(out=tmp_path / "third", from_run=second, holdout=tmp_path / "held.txt")


def test_a_split_remembers_images_that_have_left_the_folder():
    assert Split().then("ab", "cd").then("e", "bf") == (set("ae"), set("bcdf"))


def test_the_earlier_run_is_never_the_output_and_another_network_is_named(trained, fit_own):
    with pytest.raises(BoxNetError, match="holds the model to go on from"):
        fit_own(out=trained, from_run=trained)
    with pytest.raises(BoxNetError, match="is of another network"):
        fit_own(from_run=trained, recipe="paper")


def test_a_bundle_of_format_1_is_taken(shared, tmp_path, quick):
    earlier, data = shared / "released/format-1/bundle", shared / "data/glas/train"
    image = next(data.glob("images/train_1.*"))
    bundle = fit(image, data / "clicks", out=tmp_path / "run", from_run=earlier, **quick | {"patch": 128})
    before, after = (Model.load(each).segment(open_image(image)).ids > 0 for each in (earlier, bundle))
    assert np.mean(before == after) > 0.9 and 0.1 < after.mean() < 0.9
