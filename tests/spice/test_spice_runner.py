"""Whatever goes wrong with ngspice gives one clear error, and leaves the evidence."""

import os

import pytest

from clln.spice import SpiceError, simulate

DIVIDER = "divider\nV1 top 0 3\nR1 top middle 2k\nR2 middle 0 1k\n{}\n.end\n"


def failure(netlist, message, **options):
    with pytest.raises(SpiceError, match=message) as caught:
        simulate(netlist, **options)
    folder = caught.value.folder
    assert str(folder) in str(caught.value)
    assert (folder / "circuit.cir").read_text() == netlist
    return (folder / "ngspice.log").read_text()


@pytest.fixture
def fake_ngspice(tmp_path, monkeypatch):
    def install(script):
        (tmp_path / "ngspice").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "ngspice").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return install


def test_a_good_run_is_read_and_leaves_nothing(ngspice, tmp_path):
    assert simulate(DIVIDER.format(".op"))["v(middle)"] == pytest.approx([1.0])
    assert not list(tmp_path.iterdir())


def test_missing(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    failure(DIVIDER.format(".op"), "apt-get install ngspice")


def test_hanging(fake_ngspice):
    fake_ngspice("exec sleep 60")
    failure(DIVIDER.format(".op"), "stopped after 0.3 s", time_limit=0.3)


@pytest.mark.parametrize(
    ("script", "message"),
    [
        ("exit 3", "status 3"),
        ("exit 0", "no complete"),
        (r"printf 'No. Points: 2\n\t0\ttime\ttime\nBinary:\n12345678' > result.raw", "no complete"),
    ],
)
def test_a_crash_or_a_short_file(fake_ngspice, script, message):
    fake_ngspice(script)
    failure(DIVIDER.format(".op"), message)


def test_no_convergence(ngspice):
    flips = "B1 x 0 v=v(x)>0.5 ? 0 : (time>1u ? 1 : 0)\nR3 x 0 1\n.tran 0.1u 5u"
    assert "too small" in failure(DIVIDER.format(flips), "did not converge")


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("C1 middle adrift 1n\nC2 adrift 0 1n\n.op", "singular matrix"),
        ("M1 top top 0 0 n\n.model n nmos level=1 vtoo=1\n.op", "vtoo"),
        ("X1 top 0 absent\n.op", "unknown subckt"),
    ],
)
def test_a_warning_that_invalidates_the_run(ngspice, lines, message):
    assert message in failure(DIVIDER.format(lines), message)
