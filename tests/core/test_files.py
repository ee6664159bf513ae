import errno
import json
from pathlib import Path

import pytest

from boxnet.files import atomic, write_json, write_text


def test_a_file_appears_only_once_it_is_whole(tmp_path):
    path = tmp_path / "new" / "a.nii.gz"
    with atomic(path) as partial:
        partial.write_text("whole")
        assert not path.exists()
        assert partial.name.startswith(".") and partial.name.endswith(".nii.gz")
    assert [(each.name, each.read_text()) for each in path.parent.iterdir()] == [("a.nii.gz", "whole")]


@pytest.mark.parametrize("error", [ValueError, KeyboardInterrupt])
def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, error):
    write_text(tmp_path / "a.txt", "old")
    with pytest.raises(error), atomic(tmp_path / "a.txt") as partial:
        partial.write_text("ne")
        raise error
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("a.txt", "old")]


def test_a_full_disk_names_the_file_that_was_wanted(tmp_path):
    with pytest.raises(OSError) as caught, atomic(tmp_path / "a.png"):
        raise OSError(errno.ENOSPC, "No space left on device")
    assert caught.value.filename == str(tmp_path / "a.png")


@pytest.mark.parametrize("refusals", [2, 100])
def test_a_write_survives_a_reader_that_has_the_file_open(tmp_path, monkeypatch, refusals):
    write_text(tmp_path / "progress.json", "old")
    left, rename = iter(range(refusals)), Path.replace

    def as_on_windows(source, target):
        if next(left, None) is not None:
            raise PermissionError(errno.EACCES, "Access is denied")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    monkeypatch.setattr("time.sleep", lambda _: None)
    write_text(tmp_path / "progress.json", "new")
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("progress.json", "new")]


def test_the_longest_name_can_be_written(tmp_path):
    write_text(path := tmp_path / f"a.{'b' * 249}.txt", "whole")
    assert path.read_text() == "whole"


def test_text_and_json_are_utf8_with_their_own_line_ends(tmp_path):
    write_text(tmp_path / "a.txt", "é\n")
    write_json(tmp_path / "a.json", {"腺": 1})
    assert (tmp_path / "a.txt").read_bytes() == b"\xc3\xa9\n"
    assert json.loads((tmp_path / "a.json").read_bytes()) == {"腺": 1}


def test_json_that_no_other_program_could_read_is_not_written(tmp_path):
    with pytest.raises(ValueError):
        write_json(tmp_path / "a.json", [float("nan")])
    assert not list(tmp_path.iterdir())
