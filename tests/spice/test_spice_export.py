"""`clln spice export`, as users call it."""

import numpy as np
import pytest
from typer.testing import CliRunner

import clln
from clln.cli import app
from clln.learning.experiment import Experiment
from clln.spice import simulate


def export(*arguments):
    return CliRunner().invoke(
        app, ["spice", "export", *map(str, arguments)], catch_exceptions=False
    )


def test_a_trained_draw_gives_its_stored_output(ngspice, tmp_path):
    experiment = Experiment.load("xor")
    device = clln.Device(threshold_spread=0.05, strength_spread=0.05, dead_fraction=0.05)
    result = experiment.train(device=device, epochs=20, draws=3, seed=5)
    clln.save(result, tmp_path / "run.h5")
    text = export("xor", "--gates", tmp_path / "run.h5", "--draw", 2, "--sample", 1).stdout
    vectors, [(plus, minus)] = simulate(text), experiment.task.terminals(experiment.network)[1]
    output = vectors[f"v(n_{plus})"] - vectors[f"v(n_{minus})"]
    np.testing.assert_allclose(output, result["outputs"][0, 2, 1], rtol=0, atol=1e-8)


@pytest.mark.parametrize("size", [4, 8], ids=["its own network", "another"])
def test_a_twin_brings_its_law_transistors_sources_and_jumpers(ngspice, tmp_path, size):
    network, task = clln.lattice(size), clln.tasks.ring()
    device = clln.Device.load("twin").replace(threshold_spread=0.02)
    trace = clln.Trace(at=[40], keep=["voltages"])
    result = clln.train(network, task, device=device, epochs=40, pulse=4e-4, draws=2, trace=trace)
    clln.save(result, tmp_path / "run.h5")
    arguments = ["--network", size, "--gates", tmp_path / "run.h5", "--draw", 1, "--sample", 3]
    vectors = simulate(export("ring", *arguments).stdout)
    theirs = [vectors[f"v(n_{node})"][0] for node in network.nodes]
    ours = result["trace_voltages"].isel(task=0, draw=1, time=0).sel(trace_sample=3)
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=1e-8)


def test_a_network_file_with_sources(ngspice, tmp_path):
    (tmp_path / "net.csv").write_text("source,target\nIn,mid\nmid,GND\n")
    arguments = ["--network", tmp_path / "net.csv", "--law", "linear", "--out", tmp_path / "a.cir"]
    export(*arguments, "--source", "In=0.4", "--source", "GND=0.1")
    assert simulate((tmp_path / "a.cir").read_text())["v(n_mid)"] == pytest.approx([0.25])
    with pytest.raises(clln.StoreError, match="never overwritten"):
        export(*arguments, "--source", "In=1")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "Give a TASK"),
        ("--network 4", "No node is driven"),
        ("--network 4 --source 0.4", "Write NODE=VOLTS"),
        ("--network 4 --source 0=0,4", "Write NODE=VOLTS"),
        ("xor --sample 4", "from 0 to 3"),
        ("xor --gates absent.h5", "no file absent.h5"),
    ],
)
def test_bad_input_names_its_cause(arguments, message):
    with pytest.raises(clln.CllnError, match=message):
        export(*arguments.split())
