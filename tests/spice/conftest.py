import os
import shutil
import tempfile

import pytest


@pytest.fixture(scope="session")
def ngspice():
    if shutil.which("ngspice") is None:
        message = "ngspice is not installed. `make test` installs it."
        if os.environ.get("CI", "").lower() in ("true", "1"):
            pytest.fail(message)
        pytest.skip(message)


@pytest.fixture(autouse=True)
def _keep_failed_runs_with_the_test(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
