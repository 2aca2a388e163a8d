import os
import subprocess
import sys

import pytest
from hypothesis import settings

os.environ["MPLBACKEND"] = "Agg"
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture
def cli(tmp_path):
    """Runs `clln` as a user does, in an empty folder."""

    def run(*arguments, **options):
        command = [sys.executable, "-m", "clln", *map(str, arguments)]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)

    return run
