import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
os.environ.setdefault("OMP_NUM_THREADS", "1")  # the cores are for the tests, side by side
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")
pytest.register_assert_rewrite("examples")


@pytest.fixture(scope="session")
def ngspice():
    if shutil.which("ngspice") is None:
        message = "ngspice is not installed. `make test` installs it."
        if os.environ.get("CI", "").lower() in ("true", "1"):
            pytest.fail(message)
        pytest.skip(message)


@pytest.fixture
def cli(tmp_path):
    """Runs `clln` as a user does, in an empty folder."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "clln", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    return run
