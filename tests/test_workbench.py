"""Traces, schedules, resuming and analysis."""

import numpy as np
import pytest
import twin
import xarray as xr

import clln
from clln import analysis

NETWORK, RING = clln.lattice(4), clln.tasks.ring(0.276, 1)
NOISY = clln.Device.load("nominal").replace(read_noise=0.3, wander=0.3, threshold_spread=0.01)
GATES = np.random.default_rng(0).uniform(1.2, 5, 32)


def test_tracing_changes_no_bit_and_shows_the_run_itself():
    options = {"device": NOISY, "correction": ["cds", "fitted"], "draws": 3}
    plain = clln.train(NETWORK, RING, epochs=60, **options)
    watched = clln.train(NETWORK, RING, epochs=60, trace=clln.Trace(at=[0, 0.5, 20, 60]), **options)
    xr.testing.assert_equal(watched.drop_dims(["time", "node", "trace_sample"]), plain)
    shorter, then = clln.train(NETWORK, RING, epochs=20, **options), watched.isel(time=2)
    assert np.array_equal(then["trace_gates"], shorter["gates"])
    assert np.array_equal(then["trace_error"], shorter["final_error"])
    outputs = then["trace_voltages"].isel(node=8) - then["trace_voltages"].isel(node=10)
    assert outputs.values == pytest.approx(shorter["outputs"].values[..., 0], abs=1e-9)


def test_traced_rates_explain_the_next_step():
    options = {
        "device": "nominal",
        "update": "epoch",
        "epochs": 1,
        "pulse": 1e-3,
        "gates": GATES.clip(2, 4),
    }

    def run(**more):
        result = clln.train(NETWORK, RING, trace=clln.Trace(at=[0]), **options | more).squeeze()
        return result, (result["gates"] - result["trace_gates"]).values / result[
            "learning_time"
        ].item()

    static, moved = run(correction="static")
    assert moved == pytest.approx(static["trace_signal"] + static["trace_residual"], abs=1e-6)
    assert run()[1] == pytest.approx(static["trace_signal"] + static["trace_bias"], abs=1e-6)
    assert run(device="ideal")[1] == pytest.approx(static["trace_signal"].values, abs=1e-6)
    assert (
        analysis.signal_to_bias(static, corrected=True).median()
        > analysis.signal_to_bias(static).median()
    )


def test_a_trace_is_bounded():
    assert clln.train(NETWORK, RING, epochs=100_000, trace=True).sizes["time"] <= 60
    with pytest.raises(clln.InputError, match="smaller trace"):
        clln.train(
            clln.lattice(32), RING, epochs=10**6, trace=clln.Trace(points=10**6, spacing="linear")
        )


@pytest.mark.parametrize(
    "correction", [None, "static", ["cds", clln.corrections.Fitted(interval=7)]]
)
def test_resuming_is_one_unbroken_run(correction, tmp_path):
    network, tasks = clln.lattice(4, "linear"), clln.tasks.ring_panel()[:3]
    options = {
        "device": NOISY,
        "correction": correction,
        "draws": 2,
        "shuffle": True,
        "energy": True,
    }
    clln.save(clln.train(network, tasks, epochs=20, **options), tmp_path / "first.h5")
    resumed = clln.resume(tmp_path / "first.h5", network, tasks, epochs=30)
    whole = clln.train(network, tasks, epochs=50, **options)
    xr.testing.assert_equal(resumed, whole.sel(epoch=slice(20, None)))


def test_a_resumed_network_keeps_its_parts_on_a_new_task():
    still = clln.tasks.allostery({0: 0.0}, {9: 0.0})  # where only the offsets move the gates
    first = clln.train(NETWORK, still, device="nominal", gates=3.0, epochs=1, draws=3).isel(draw=2)
    second = clln.resume(first, NETWORK, still.replace(name="another"), epochs=1)
    assert second["gates"].values.ravel() - 3 == pytest.approx(
        2 * (first["gates"].values.ravel() - 3)
    )
    with pytest.raises(clln.InputError, match="differs in its law"):
        clln.resume(first, clln.lattice(4, "linear"), still)


def test_a_schedule_follows_the_twin():
    first, second = (
        RING.replace(name=n, inputs=RING.inputs[s], labels=RING.labels[s])
        for n, s in [("a", [0, 1]), ("b", [4, 5, 6])]
    )
    schedule = clln.tasks.alternate([first, second], period=0.012)
    result = clln.train(NETWORK, schedule, gates=GATES, epochs=2, pulse=1e-3).squeeze()
    slow, halves = twin.Learner(NETWORK, "mosfet", schedule, GATES), ([0, 1] * 3, [2, 3, 4] * 2)
    switches, losses = [], []
    for half in 2 * halves:
        switches.append(slow.train([[sample] for sample in half], 1e-3))
        losses.append([slow.wanted(s, slow.free(s)[1]) ** 2 for s in range(5)])
    assert result["switch_gates"].values == pytest.approx(np.array(switches[2:]), abs=1e-8)
    assert result["cycle_span"].item() == pytest.approx(
        np.linalg.norm(switches[3] - switches[2]), abs=1e-8
    )
    assert result["combined_loss"].item() == pytest.approx(np.mean(losses[2:]))
    with pytest.raises(clln.InputError, match=r"try pulse = 0\.002"):
        clln.train(NETWORK, schedule, pulse=0.01)


def test_bias_causes_a_limit_cycle_and_sdil_ends_it():
    experiment = clln.Experiment.load("two-edge")
    biased, corrected = (experiment.train(correction=c, epochs=200) for c in (None, "neutral"))
    assert biased["cycle_span"] > 0.3
    assert corrected["cycle_span"] < 1e-3


def test_xor_is_solved():
    assert clln.Experiment.load("xor").train(draws=20)["reached_target"].sum() >= 19


def test_the_nonlinear_regression_needs_a_nonlinear_network():
    experiment = clln.Experiment.load("nonlinear-regression")
    linear = experiment.replace(network=clln.lattice(4, "linear"))
    assert experiment.train()["final_error"] == 0 < linear.train()["final_error"]


def test_digits():
    experiment = clln.Experiment.load("digits")
    held = experiment.task.labels[experiment.task.training_samples :].sum(axis=0)
    assert (held.sum(), np.ptp(held) <= 3, len(experiment.network.edges)) == (360, True, 1300)
    assert experiment.train(epochs=5, device="nominal", correction="neutral")["test_error"] < 0.07


def mixed_circuit(goal):
    parts = {3: clln.laws.Resistor(resistance=800.0), 8: clln.laws.Diode(saturation_current=1e-7)}
    network = clln.random_network(9, 18, "ekv", seed=2).replace(fixed=parts)
    inputs = np.random.default_rng(1).uniform(0, 0.45, (6, 2))
    terminals = {"sources": [0, 1], "constants": {2: 0.2}}
    if goal == "regression":
        task = clln.tasks.regression(inputs, inputs / 2, outputs=[5, [6, 7]], **terminals)
    else:
        outputs = [[5, 6]] if goal == "signs" else [5, 6, 7]
        task = clln.tasks.classification(
            inputs, np.arange(6) % max(len(outputs), 2), outputs=outputs, **terminals
        )
    return network.with_source_resistance({0: 100.0}), task


@pytest.mark.parametrize("goal", ["regression", "signs", "classes"])
def test_the_gradient_and_hessian_agree_with_finite_differences(goal):
    (network, task), gates = mixed_circuit(goal), GATES[:18].clip(1.3, 4.7)
    steps = 1e-3 * np.eye(18)

    def final_loss(gates):
        return clln.train(network, task, gates=gates, epochs=0, draws=18)["final_loss"].values[0]

    gradient = analysis.gradient(network, task, gates)
    assert analysis.loss(network, task, gates) == pytest.approx(final_loss(gates)[0])
    differences = (final_loss(gates + steps) - final_loss(gates - steps)) / 2e-3
    assert gradient == pytest.approx(differences, abs=1e-5 * abs(gradient).max())
    columns = [
        [analysis.gradient(network, task, gates + way * s) for s in steps] for way in (1, -1)
    ]
    hessian = np.subtract(*columns) / 2e-3
    assert analysis.hessian(network, task, gates) == pytest.approx(
        hessian, abs=1e-4 * abs(hessian).max()
    )
    assert analysis.spectrum(network, task, gates)[0] == pytest.approx(
        np.linalg.eigvalsh(hessian)[-1], rel=1e-3
    )


def test_power_is_what_the_sources_deliver():
    solution = analysis.states(NETWORK, RING, GATES)
    assert solution.edge_power.sum(axis=1) == pytest.approx(solution.supplied_power, rel=1e-7)
    assert solution.edge_power.min() >= 0
    assert analysis.inference_energy(NETWORK, RING, GATES) == pytest.approx(
        25e-6 * solution.supplied_power
    )


def test_training_energy_is_both_copies_power_over_the_learning_time():
    task = clln.tasks.allostery({0: 0.0, 10: 0.45}, {5: 0.4})
    result = clln.train(NETWORK, task, gates=GATES, epochs=1, pulse=1e-3, energy=True)
    free = clln.solve(NETWORK, GATES, {0: 0.0, 10: 0.45})
    pulled = free.voltage(5) + 128 / 129 * (0.4 - free.voltage(5))
    clamped = clln.solve(NETWORK, GATES, {0: 0.0, 10: 0.45, 5: pulled})
    assert result["energy"].item() == pytest.approx(
        1e-3 * (free.edge_power + clamped.edge_power).sum()
    )


def test_effective_conductance_of_a_torus():
    """By Foster's theorem, neighbours have a resistance of (nodes - 1) / edges of one edge's."""
    found = analysis.effective_conductance(NETWORK, 2.7, 0, 1)
    assert found == pytest.approx(32 / 15 * (8.5e-4 * 2.0 + 1e-9), rel=1e-4)


def test_alignment_and_rails_tell_raw_from_sdil():
    options = {"device": "board", "epochs": 100, "trace": clln.Trace(at=[0, 2])}
    raw, sdil = (clln.train(NETWORK, RING, correction=c, **options) for c in (None, "neutral"))
    cosines = analysis.alignment(NETWORK, RING, sdil)
    assert cosines["applied"].min() > 0.9 > 0.5 > cosines["raw"].max()
    assert np.array_equal(analysis.at_rail(raw) == 1, raw["gates"] > 4.999)
    assert abs(analysis.at_rail(raw)).mean() > 0.8 > abs(analysis.at_rail(sdil)).mean()
