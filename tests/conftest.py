import hashlib
import os
import shutil
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "quick", max_examples=40, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real data: data/<set>/{train,test}, formats/ and score.py."""
    if "BOXNET_TEST_DATA" not in os.environ:
        pytest.skip("set BOXNET_TEST_DATA to a folder of real data")
    return Path(os.environ["BOXNET_TEST_DATA"])


@pytest.fixture(scope="session")
def quick():
    """Settings with which ``fit`` takes a second, and learns nothing."""
    return {"steps": 2, "encoder": "none", "device": "cpu", "patch": 32, "batch": 2}


@pytest.fixture(scope="session")
def generated(tmp_path_factory):
    """A folder of generated ``images``, their true ``masks`` and simulated ``clicks``. Copy it to change it."""
    from boxnet.scripts.demo import write_generated

    folder = tmp_path_factory.mktemp("generated")
    write_generated(folder, 6, seed=1, shape=(96, 128))
    return folder


@pytest.fixture(scope="session")
def trained(tmp_path_factory, generated, quick):
    """A RUN on ``generated``, trained just long enough to find its objects. Copy it to change it."""
    from boxnet.scripts import fit

    run = tmp_path_factory.mktemp("trained") / "run"
    fit(generated / "images", generated / "clicks", out=run, **quick | {"steps": 30, "patch": 64, "batch": 4})
    return run


@pytest.fixture(scope="session")
def contents():
    """A function from a folder to a digest of each file in it that ``pattern`` matches, by relative name."""

    def digests(folder, pattern="*"):
        files = sorted(path for path in folder.rglob(pattern) if path.is_file())
        return {path.relative_to(folder).as_posix(): hashlib.sha256(path.read_bytes()).hexdigest() for path in files}

    return digests


@pytest.fixture
def own(generated, tmp_path):
    """A copy of three generated images, with their masks and clicks, that a test may change."""
    return shutil.copytree(generated, tmp_path / "own", ignore=shutil.ignore_patterns("generated_0[3-9].*"))


@pytest.fixture
def fit_own(own, quick, tmp_path):
    """A function that runs ``fit``, or another such command, on ``own`` and returns the RUN."""

    def run(command=None, out=tmp_path / "run", **settings):
        from boxnet.scripts import fit

        command = command or fit
        command(own / "images", None if "masks" in settings else own / "clicks", out=out, **quick | settings)
        return out

    return run
