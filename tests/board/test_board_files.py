"""Reading recordings, and the command line."""

import dataclasses
import json

import numpy as np
import pytest
from scipy.io import savemat

import clln
from clln import board

DESCRIPTION = """
gates = "gates.csv"
nodes = "nodes.csv"
pulse = 1e-3
[network]
size = 4
[task]
kind = "ring"
"""


def experiment(**changes):
    """The fields of a made-up run of three snapshots, which was to have four."""
    counting = np.arange(64.0).reshape(4, 4, 4)
    fields = {
        "NODEMULT": 0.5,
        "GATEMULT": 10.0,
        "SOURCELOCS": [15, 7],
        "TARGETLOCS": [10, 8],
        "TRAIN": [[0.9, 0.1, 0.5], [0.0, 0.2, 0.4], [0, 0, 0], [0, 0, 0]],
        "TRAINCLASSES": [1, 0, 0],
        "TRAINGROUP": [1, 0, 0],
        "TRAINIDX": [-2] * 4,
        "DOTEST": [1, 7, 31, 61],
        "LearnTimes": [100, 600, 2400, 0],
        "AbsoluteTimes": [1e5, 2e5, 3e5, 0],
        "ETAS": [64, 0, 128, 128],
        "HorizontalCapacitors": 0.2 + counting / 1e3,
        "VerticalCapacitors": 0.3 + counting / 1e3,
        "TrainFreeState": counting / 100,
        "TrainClampedState": counting / 100,
        "TrainMeasurements": np.stack([np.full((3, 4), 0.2), np.full((3, 4), 0.3)]),
        "TrainMeasurementsClamped": np.zeros((2, 3, 4)),
    }
    fields |= {"CLA": 2, "UPD": 3, "ETA": 128, "ALF": 100, "BUF": 80, "HOT": 16, "TFB": 1}
    fields |= {"VMN": 16, "VMNMULT": 0.06, "VMNSHIFT": -0.37}
    return {"experiment": {k: v for k, v in (fields | changes).items() if v is not None}}


def test_a_mat_file_comes_in_volts_and_seconds(tmp_path):
    savemat(file := tmp_path / "run.mat", experiment())
    recording = board.read(file)
    task, protocol = recording.task, recording.protocol
    assert recording.terminals == ((15, 7), (8, 10))
    assert task.inputs[0].tolist() == [0.45, 0.0]
    assert (task.margin, task.labels[:, 0].tolist()) == (0.02, [1, -1, -1])
    assert recording.gates.shape == (3, 32)
    assert recording.gates[2, [1, 4, 16]] == pytest.approx([2.06, 2.18, 3.02])
    assert recording.outputs == pytest.approx(np.full((3, 3, 1), 0.05))
    assert protocol.order.tolist() == [1, 2, 1, 2, 0, 0]
    assert protocol.steps.tolist() == [6, 24]
    assert protocol.times == pytest.approx([0, 6e-4, 3e-3])
    assert [clamp.eta for clamp in protocol.clamps] == [64 / 129] * 2


def test_bad_files_are_named_and_the_rest_are_processed(cli, tmp_path):
    good = tmp_path / "good.mat"
    savemat(good, experiment())
    savemat(tmp_path / "aborted.mat", experiment(AbsoluteTimes=[], HorizontalCapacitors=[]))
    savemat(tmp_path / "missing.mat", experiment(GATEMULT=None))
    savemat(tmp_path / "shape.mat", experiment(VerticalCapacitors=np.ones((4, 4, 2))))
    savemat(tmp_path / "random.mat", experiment(TRAINIDX=[0] * 4))
    savemat(tmp_path / "other.mat", {"x": 1})
    (tmp_path / "cut.mat").write_bytes(good.read_bytes()[:900])
    (tmp_path / "empty.mat").touch()
    causes = {"aborted": "was aborted", "missing": "GATEMULT is missing", "shape": "has shape"}
    causes |= {"random": "not modelled", "other": "no `experiment`", "cut": "truncated"}
    causes |= {"empty": "truncated", "absent": "no file"}
    done = cli("board", "validate", *(f"{name}.mat" for name in causes), "good.mat", "--json")
    lines = [line for line in done.stderr.splitlines() if line.startswith("skipped")]
    for line, (name, cause) in zip(lines, causes.items(), strict=True):
        assert f"{name}.mat" in line
        assert cause in line
    (row,) = json.loads(done.stdout)
    assert (row["file"], row["measured_error"], done.returncode) == ("good.mat", 2 / 3, 1)
    assert (tmp_path / "results/board/good.png").stat().st_size > 10_000


@pytest.fixture
def traces(tmp_path):
    trace = clln.Trace(at=[0, 5, 20, 50], keep=["gates", "voltages"])
    run = clln.train(clln.lattice(4), clln.tasks.ring(), epochs=50, pulse=1e-3, trace=trace)
    run = run.isel(task=0, draw=0)
    run["trace_gates"].to_pandas().add_prefix("gate_").to_csv(tmp_path / "gates.csv")
    nodes = run["trace_voltages"].rename(trace_sample="sample").stack(row=["time", "sample"])
    nodes.T.to_pandas().add_prefix("node_").to_csv(tmp_path / "nodes.csv")
    (tmp_path / "run.toml").write_text(DESCRIPTION)
    return tmp_path / "run.toml"


def test_traces_in_csv_replay_as_they_were_made(traces):
    figures = board.validate(board.read(traces)).figures()
    assert figures["node_median_v"] < 1e-9
    assert figures["final_gate_rms_v"] < 1e-7
    assert figures["measured_error"] == figures["predicted_error"]


def test_the_early_miss_is_never_that_of_the_given_gates(traces):
    rows = traces.with_name("gates.csv").read_text().splitlines()
    late = "2.0" + ",3.0" * 32
    traces.with_name("gates.csv").write_text("\n".join([*rows[:2], late]))
    traces.write_text(DESCRIPTION.replace('nodes = "nodes.csv"', ""))
    figures = board.validate(board.read(traces)).figures()
    assert (figures["gate_rms_at_s"], figures["gate_rms_v"] > 0.3) == (2.0, True)


def test_a_twin_keeps_its_circuit_rails_and_pace_where_traces_state_none(traces, made_up):
    setup = made_up.board.setups[0].replace(floor=0.6, pulse=1e-3)
    twin = made_up.replace(board=made_up.board.replace(setups=[setup]))
    start = np.add(setup.learners.lowest_gate, 0.01)
    trace = clln.Trace(at=[0, 10], keep=["gates"])
    options = {"device": twin, "gates": start, "epochs": 10, "pulse": 1e-3, "trace": trace}
    gates = clln.train(clln.lattice(4), clln.tasks.ring(), **options)["trace_gates"].squeeze()
    assert (gates[-1] < start).any()  # these rest on their rails
    gates.to_pandas().add_prefix("gate_").to_csv(traces.with_name("gates.csv"))
    assumed = 'size = 4\nlaw = { kind = "mosfet", threshold = 0.6 }\nsource_resistance = 500'
    traces.write_text(DESCRIPTION.replace('nodes = "nodes.csv"', "").replace("size = 4", assumed))
    assert board.validate(board.read(traces), twin).figures()["final_gate_rms_v"] < 1e-6


def test_test_samples_do_not_count_in_the_error(traces):
    recording = board.read(traces)
    task = recording.task.replace(test_samples=4)
    outputs = task.labels * np.repeat([1, -1], 4)[:, None]
    assert dataclasses.replace(recording, task=task).error_of(outputs) == 0


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("gates.csv", "gate_31", "gate31x", "no header with the columns"),
        ("gates.csv", "\n0.16,", "\n0.01,", "line 4: time must rise"),
        ("gates.csv", "\n0.0,2.", "\n0.0,2330.", "beyond 50 V"),
        ("nodes.csv", "\n0.04,0,", "\n0.05,0,", "not a time of the gates"),
        ("nodes.csv", "\n0.04,0,", "\n0.04,8,", "not from 0 to 7"),
        ("run.toml", "1e-3", "1e-12", "Check that both are in seconds"),
        ("run.toml", "pulse", "puls", "Did you mean 'pulse'"),
    ],
)
def test_bad_traces_are_refused(traces, file, old, new, message):
    path = traces.with_name(file)
    path.write_text(path.read_text().replace(old, new, 1))
    with pytest.raises(clln.InputError, match=message):
        board.read(traces)


def test_the_command_fits_traces_and_never_overwrites(cli, traces):
    done = cli("board", "fit", traces, "--out", "twin.toml", "--json", "--workers", 1)
    assert json.loads(done.stdout)["population"]["gain.0"]["mean"] == pytest.approx(1, abs=0.2)
    comparison = board.validate(board.read(traces), traces.with_name("twin.toml"))
    assert comparison.figures()["gate_rms_v"] < 0.01
    assert "never overwritten" in cli("board", "fit", traces, "--out", "twin.toml").stderr
