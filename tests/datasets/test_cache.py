import pickle

import numpy as np
import pytest

from boxnet.datasets.cache import ArrayCache


def test_arrays_come_back_and_a_worker_gets_the_path_not_the_pixels(tmp_path):
    arrays = [np.random.default_rng(0).random(shape, np.float32).T for shape in [(3, 70, 90), (1, 1, 1), (2, 5, 4)]]
    (store := ArrayCache(tmp_path / "a.bin")).write(iter(arrays))
    assert np.array_equal(store[0], arrays[0])
    assert len(sent := pickle.dumps(store)) < 2000
    assert all(np.array_equal(pickle.loads(sent)[n], array) for n, array in enumerate(arrays))


def test_a_store_that_was_cut_short_does_not_exist(tmp_path):
    with pytest.raises(ZeroDivisionError):
        ArrayCache(tmp_path / "a.bin").write(np.ones(6 // n) for n in (2, 1, 0))
    assert not ArrayCache(tmp_path / "a.bin").exists() and not list(tmp_path.iterdir())
