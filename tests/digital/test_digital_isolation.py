"""The rest of the package needs no torch, and the digital tracks need no Numba."""

import subprocess
import sys

import pytest


def without(module, code):
    script = f"import sys; sys.modules[{module!r}] = None\n{code}"
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)


def test_without_torch_the_command_says_how_to_install_it():
    ended = without("torch", "from clln.cli import main; sys.argv[1:] = ['digital', 'ep']; main()")
    assert ended.returncode == 2
    assert ended.stderr.splitlines() == [
        "error: The digital tracks need torch. In the clone: pip install '.[digital]'"
    ]


def test_without_torch_the_rest_loads():
    ended = without("torch", "import clln.cli, clln.ladder, clln.plot; clln.lattice(4); clln.train")
    assert ended.returncode == 0, ended.stderr


def test_the_digital_tracks_do_not_import_numba():
    pytest.importorskip("torch")
    ended = without("numba", "import clln.digital")
    assert ended.returncode == 0, ended.stderr
