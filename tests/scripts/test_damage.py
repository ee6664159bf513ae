"""Damaged files in a RUN, in a bundle and among predictions."""

import re
import shutil
import sys
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from boxnet.datasets.cache import ArrayCache
from boxnet.errors import BoxNetError
from boxnet.folder import read_record, write_record
from boxnet.ledger import Ledger, file_hash
from boxnet.networks.weights import read_weights, write_weights
from boxnet.outputs.results import Results
from boxnet.scripts import Model, cli

RECORD = {"key": "ü\udcff", "rings": [[1.5, 2], [1e-7, None]], "settings": {"10": True, "9": {}}}
edits = st.tuples(
    st.floats(0, 1),
    st.sampled_from([0, 1, 2, 5, 10**6]),
    st.sampled_from([b"", b"7", b'"', b"\n", b"\xff", b"{}", b"[", b"null", b"../", b": ", b"@", b"$"]),
)


def edited(content, edit):
    at, length = int(edit[0] * len(content)), edit[1]
    return content[:at] + edit[2] + content[at + length :]


@given(edits)
def test_a_record_comes_back_as_it_was_or_not_at_all(tmp_path, edit):
    write_record(path := tmp_path / "a.json", RECORD)
    assert read_record(path) == RECORD
    path.write_bytes(edited(path.read_bytes(), edit))
    with suppress(BoxNetError):
        assert read_record(path).items() >= RECORD.items()


@given(edits, st.sampled_from(["a.bin", "a.json"]))
def test_a_store_keeps_its_shapes_or_is_refused(tmp_path, edit, name):
    ArrayCache(tmp_path / "a.bin").write([np.ones((2, 3), np.float32), np.ones(4, np.float32)])
    (tmp_path / name).write_bytes(edited((tmp_path / name).read_bytes(), edit))
    with suppress(BoxNetError):
        assert [ArrayCache(tmp_path / "a.bin")[n].shape for n in (0, 1)] == [(2, 3), (4,)]


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def test_a_cache_with_a_flipped_bit_is_to_be_made_again(tmp_path):
    (cache := ArrayCache(tmp_path / "a.bin")).write([np.ones(100)])
    assert cache.exists()
    flip_a_bit(cache.path)
    assert not cache.exists()


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_closed_cache_is_not_mapped(tmp_path):
    (cache := ArrayCache(tmp_path / "a.bin")).write([np.ones(100)])
    assert cache[0].sum() == 100 and str(cache.path) in Path("/proc/self/maps").read_text()
    cache.close()
    assert str(cache.path) not in Path("/proc/self/maps").read_text()
    assert cache[0].sum() == 100


def test_weights_with_a_flipped_bit_are_named(tmp_path):
    write_weights(path := tmp_path / "model.pt", {"weight": torch.ones(10_000)})
    assert read_weights(path)["weight"].sum() == 10_000
    flip_a_bit(path)
    with pytest.raises(BoxNetError, match=r"model\.pt: is damaged"):
        read_weights(path)


@given(edits)
def test_a_receipt_gives_true_rows_or_is_refused(tmp_path, edit):
    ledger, rows = Ledger(tmp_path, "a.json"), [{"id": n, "confidence": 0.5} for n in (1, 2)]
    ledger.write({"files": {}, "made_from": {"model": "1"}}, rows)
    ledger.path.write_bytes(edited(ledger.path.read_bytes(), edit))
    assert ledger.head().get("made_from") in (None, {"model": "1"})
    with suppress(BoxNetError):
        assert all(row["id"] in (1, 2) and row["confidence"] == 0.5 for row in ledger.rows())


def test_a_receipt_deletes_nothing_outside_its_folder(tmp_path):
    (tmp_path / "out/masks").mkdir(parents=True)
    (victim := tmp_path / "a.json").write_text("clicks")
    write_record(tmp_path / "out/.receipts/a.json", {"files": {"masks/../../a.json": file_hash(victim)}})
    Results(tmp_path / "out", ["cell"]).remove("a")
    assert victim.exists()


def test_a_cut_file_in_a_run_is_made_again_or_named_and_deleting_it_is_the_cure(fit_own, contents, monkeypatch):
    monkeypatch.setattr("boxnet.scripts.report.summary.write_report", lambda _, report: list(report.strips))
    run = fit_own(boundary_steps=0)
    before = contents(run)
    for name in [
        "work/rough/curve.json",
        next(run.glob("work/refine/boundaries/generated_00*.json")).relative_to(run).as_posix(),
        "work/fine/weights.pt",
        "work/fine/stamp.json",
    ]:
        (run / name).write_bytes((run / name).read_bytes()[:20])
        with pytest.raises(BoxNetError, match=f"^.*{name}: is .*$"):
            fit_own(boundary_steps=0)
        (run / name).unlink()
    for name in ("bundle/models/model.pt", "objects.csv", "review.json", "work/rough/parts.json"):
        (run / name).write_text("")
    for name in ("work/rough/labels.json", ".receipts/generated_01.json"):
        (run / name).write_bytes((run / name).read_bytes()[:20])
    flip_a_bit(run / "work/planes/pixels.bin")
    (run / "masks/generated_02.png").write_text("")
    del before["work/rough/curve.json"]  # only the report shows it
    assert contents(fit_own(boundary_steps=0)) == before


@pytest.fixture(scope="module")
def bundle(trained, tmp_path_factory):
    return shutil.copytree(trained / "bundle", tmp_path_factory.mktemp("damaged") / "bundle")


@given(edits, st.sampled_from(["inference.yaml", "plan.json"]))
def test_a_bundle_loads_or_is_refused_in_a_line(trained, bundle, edit, name):
    shutil.copytree(trained / "bundle/configs", bundle / "configs", dirs_exist_ok=True)
    (bundle / "configs" / name).write_bytes(edited((bundle / "configs" / name).read_bytes(), edit))
    try:
        assert Model.load(bundle, "cpu").labels
    except BoxNetError as error:
        assert len(str(error).splitlines()) == 1 and re.search(r"inference\.yaml|damaged.*bundle", str(error))


def test_weights_that_would_run_code_are_refused(trained, own, tmp_path, capsys):
    class Active:
        def __reduce__(self):
            return shutil.copytree, (str(own / "clicks"), str(tmp_path / "ran"))

    bundle = shutil.copytree(trained / "bundle", tmp_path / "bundle")
    torch.save({"weight": Active()}, bundle / "models/model.pt")
    assert cli.main(["predict", str(bundle), str(own / "images"), "--out", str(tmp_path / "out")]) == 1
    assert capsys.readouterr().err.endswith("holds something other than plain weights\n")
    assert not (tmp_path / "ran").exists() and not (tmp_path / "out").exists()
