"""The package as installed, and its layers."""

import ast
import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import clln
from clln.engine import compiler, elementary
from clln.engine.memory import Rows, Struct, to_rows, zero_rows

ROOT = Path(__file__).parents[1]
FLOORS = [
    {
        "errors",
        "lazy",
        "spec",
        "seeds",
        "folders",
        "spreadsheet",
        "resources",
        "statistics",
        "store",
    },
    {"engine"},
    {"circuit", "devices", "tasks"},
    {"learning"},
    {"analysis", "ladder", "spice", "board"},
    {"plot", "cli", "__init__", "__main__"},
]
FLOOR = {room: number for number, rooms in enumerate(FLOORS) for room in rooms}


def imports_of(file):
    for node in ast.walk(ast.parse(file.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.split(".") for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from ([*node.module.split("."), alias.name] for alias in node.names)


def test_imports_run_one_way():
    faults = []
    for file in ROOT.glob("clln/**/*.py"):
        room = file.relative_to(ROOT / "clln").parts[0].removesuffix(".py")
        for package, *inner in imports_of(file):
            target = inner[0] if package == "clln" and inner else None
            if package in ("numba", "llvmlite", "torch"):
                allowed = room == ("digital" if package == "torch" else "engine")
            elif target == "digital":
                allowed = room in ("digital", "cli")
            elif room == "digital":
                allowed = FLOOR.get(target, 0) == 0 or inner[:2] == ["plot", "canvas"]
            else:
                allowed = FLOOR.get(target, 0) <= FLOOR[room]
            faults += [] if allowed else [f"{file.name} imports {'.'.join([package, *inner])}"]
    assert not faults


def test_help_imports_nothing_heavy():
    code = "import sys, clln.cli; print({'numpy', 'numba', 'pydantic', 'torch'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_figures_and_tables_do_without_the_engine():
    faces = "clln.plot.canvas, clln.cli.ladder_report, clln.cli.train_report"
    code = f"import sys, {faces}; print('numba' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"


def test_every_public_name_exists():
    for package in (clln, clln.analysis, clln.ladder, clln.plot):
        assert all(getattr(package, name) for name in dir(package))


def test_the_wheel_runs_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    shutil.copytree(
        ROOT, source, ignore=shutil.ignore_patterns(".*", "build", "*.egg-info", "results")
    )
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, source]
    subprocess.run(install, check=True)
    shutil.rmtree(source)
    for folder, installed in [
        ("clln", "clln"),
        *((f, f"clln/_{f}") for f in ("data", "ladders", "tasks", "spice")),
    ]:
        for file in (ROOT / folder).rglob("*.*"):
            if not {"__pycache__", "results"} & set(file.relative_to(ROOT).parts):
                assert (site / installed / file.relative_to(ROOT / folder)).exists(), file
    code = "import clln.cli; print(clln.__file__); clln.cli.main()"
    command = [sys.executable, "-c", code, "ladder", "quick", "--sizes=4"]
    printed = subprocess.check_output(
        command, cwd=tmp_path, env={**os.environ, "PYTHONPATH": site}, text=True
    )
    assert printed.startswith(str(site))
    assert (tmp_path / "results/quick/summary.csv").exists()


class Values(Struct):
    given: Rows
    found: Rows


def apply_all(values: Values) -> None:
    x = values.given[0]
    values.found[0], values.found[1], values.found[2] = np.exp(x), np.log(abs(x)), np.tanh(x)
    values.found[3], values.found[4] = elementary.log1p(abs(x)), abs(x) ** 1.5 + x**-2


@pytest.mark.parametrize("cache", ["new", "damaged", "unwritable"])
def test_kernels_survive_any_cache_and_match_numpy(cache, tmp_path, monkeypatch):
    folder = tmp_path / "cache"
    monkeypatch.setattr(compiler, "cache_folder", lambda: folder)
    if cache == "unwritable":
        folder.touch()
    if cache == "damaged":
        compiler.Entry(apply_all).compile()
        for file in folder.iterdir():
            file.write_bytes(b"damaged")
    x = np.array([-700, -3.3, -0.02, 1e-12, 0.03, 0.7, 1.5, 90])
    values = Values(given=to_rows(x), found=zero_rows(5))
    compiler.Entry(apply_all)(values)
    expected = [np.exp(x), np.log(abs(x)), np.tanh(x), np.log1p(abs(x)), abs(x) ** 1.5 + x**-2]
    np.testing.assert_allclose(values.found, expected, rtol=1e-13)
