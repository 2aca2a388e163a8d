import numpy as np
import pytest
import twin
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import clln
from clln.devices.draws import draw_parts

RING = clln.tasks.ring(0.46, 0)
NOMINAL = clln.Device.load("nominal")
FLAWED = NOMINAL.replace(
    threshold_spread=0.02,
    strength_spread=0.03,
    common_mode_spread=0.01,
    gate_leakage_mean=0.1,
    gate_leakage_spread=0.05,
    dead_fraction=0.1,
)
NOISY = FLAWED.replace(read_noise=0.5, wander=0.5, wander_time=0.05)


@pytest.mark.parametrize(
    ("law", "update", "expected"),
    [
        ("linear", "sample", [2.308217574, 2.313661243, 2.330191664]),
        ("linear", "epoch", [2.308202934, 2.313547448, 2.330195003]),
        ("mosfet", "sample", [2.309240465, 2.309802229, 2.329959192]),
        ("mosfet", "epoch", [2.309230721, 2.309643208, 2.329963863]),
    ],
)
def test_reference_values(law, update, expected):
    result = clln.train(
        clln.lattice(4, law), RING, gates=2.33, epochs=50, pulse=1e-3, update=update
    )
    assert result["gates"].values[0, 0, [0, 7, 31]] == pytest.approx(expected, abs=2e-9)


def twin_parts(device, task, edges):
    parts = draw_parts(device, [(0, task.name, 0)], edges)
    found = {
        "gains": (parts.gain_free[0], parts.gain_clamped[0]),
        "offset": parts.input_offset[0],
        "bias": parts.output_offset[0],
    }
    if parts.mismatch is not None:
        found["shift"], found["factor"] = np.moveaxis(parts.mismatch[0], -1, 0)
        found |= {"common": parts.common_mode[0].T, "leakage": parts.gate_leakage[0]}
    return found


def small_task(goal):
    inputs = np.random.default_rng(3).uniform(0, 0.45, (6, 2))
    common = {"sources": [0, 1], "constants": {2: 0.1}}
    if goal == "regression":
        return clln.tasks.regression(inputs, inputs / 3, outputs=[5, [6, 7]], **common)
    labels = np.arange(6) % (2 if goal == "signs" else 3)
    outputs = [[5, 6]] if goal == "signs" else [5, [3, 6], 7]
    return clln.tasks.classification(inputs, labels, outputs=outputs, margin=0.005, **common)


@settings(max_examples=60)
@given(
    law=st.sampled_from(list(twin.LAWS)),
    goal=st.sampled_from(["regression", "signs", "classes"]),
    device=st.sampled_from([NOMINAL, FLAWED]),
    correction=st.sampled_from([None, "static", "neutral"]),
    clamp=st.sampled_from(
        [{"kind": "standard"}, {"kind": "standard", "always_on": True}, {"kind": "overclamp"}]
    ),
    symmetric=st.booleans(),
    batch=st.sampled_from([1, 4, 6]),
    seed=st.integers(0, 100),
)
def test_agrees_with_the_twin(law, goal, device, correction, clamp, symmetric, batch, seed):
    network, task = clln.random_network(9, 20, law, seed=seed), small_task(goal)
    gates, clamp = (
        np.random.default_rng(seed).uniform(1.5, 5, 20),
        {**clamp, "symmetric": symmetric},
    )
    options = {"device": device, "correction": correction, "clamp": clamp, "update": batch}
    result = clln.train(network, task, gates=gates, epochs=2, pulse=2e-3, **options).squeeze()

    slow = twin.Learner(network, law, task, gates, twin_parts(device, task, 20))
    calibration = 0
    if correction == "static":
        calibration = np.average([slow.neutral(s) for s in range(6)], 0, [3, 3, 3, 3, 2, 2])
    subtract = slow.neutral if correction == "neutral" else lambda sample: calibration
    batches = [range(first, min(first + batch, 6)) for first in range(0, 6, batch)]
    assert result["gates"].values == pytest.approx(
        slow.train(2 * batches, 2e-3, clamp, subtract), abs=1e-8
    )
    outputs = [slow.free(sample)[1] for sample in range(6)]
    assert result["outputs"].values.reshape(6, -1) == pytest.approx(np.array(outputs), abs=1e-8)
    reads = slow.updates * (2 if correction == "neutral" else 1) + 16 * (correction == "static")
    assert (result["updates"], result["reads"]) == (slow.updates, 20 * reads)
    assert result["learning_time"].item() == pytest.approx(slow.time)


@given(st.integers(0, 10**6))
def test_the_update_descends_the_contrast_and_tends_to_the_gradient(seed):
    """In a linear network, the contrast is the clamped copy's power less the free copy's."""
    network = clln.random_network(8, 16, "linear", seed=seed)
    gates = np.random.default_rng(seed).uniform(1.5, 4.5, 16)
    task = clln.tasks.allostery({0: 0.0, 1: 0.45}, {4: 0.5})

    def contrast(gates, eta):
        def state(pinned):
            return twin.solve(network.edges, lambda a, b: twin.linear(gates, a, b), pinned)

        def power(voltages):
            drops = np.subtract(*voltages[network.edges.T])
            return (twin.S * (gates - twin.VT) + twin.LEAK) @ drops**2

        free = state({0: 0.0, 1: 0.45})
        return power(state({0: 0.0, 1: 0.45, 4: held[eta]})) - power(free)

    output = clln.solve(network, gates, {0: 0.0, 1: 0.45}).voltages[4]
    held = {eta: output + eta * (0.5 - output) for eta in (0.1, 0.01, 0.001)}
    way = np.random.default_rng(seed + 1).normal(size=16)
    descent = -clln.analysis.gradient(network, task, gates)
    rates = []
    for eta in held:
        clamp = clln.clamps.Standard(eta=eta)
        trained = clln.train(network, task, gates=gates, clamp=clamp, epochs=1, pulse=1e-4)
        rate = (trained["gates"].values[0, 0] - gates) / 1e-4
        slope = (contrast(gates + 1e-4 * way, eta) - contrast(gates - 1e-4 * way, eta)) / 2e-4
        assert rate @ way == pytest.approx(-1377 / twin.S * slope, rel=1e-4, abs=1e-7)
        rates.append(rate)
    if np.linalg.norm(descent) > 1e-6:  # else the output hangs on one source alone
        angles = [
            np.linalg.norm(r / np.linalg.norm(r) - descent / np.linalg.norm(descent)) for r in rates
        ]
        assert angles[2] <= 0.2 * angles[1] + 1e-5


@pytest.mark.parametrize("law", ["linear", "mosfet"])
def test_bits_depend_on_neither_workers_nor_neighbours(law):
    network, tasks = clln.lattice(4, law), clln.tasks.ring_panel()[30:]
    options = {"device": NOISY, "correction": ["neutral", "fitted"], "epochs": 60, "shuffle": True}
    one = clln.train(network, tasks, draws=3, workers=1, **options)
    xr.testing.assert_identical(one, clln.train(network, tasks, draws=3, workers=3, **options))
    alone = clln.train(network, tasks[7], draws=2, **options)
    xr.testing.assert_equal(alone, one.isel(task=[7], draw=[0, 1]))


def test_runs_that_finish_early_ignore_their_neighbours():
    network, tasks = clln.lattice(4), clln.tasks.ring_panel()[32:]
    options = {"device": "nominal", "correction": "static", "epochs": 400}
    together = clln.train(network, tasks, **options)
    assert together["updates"].min() < together["updates"].max() / 2
    for number in (0, 5):
        xr.testing.assert_equal(
            clln.train(network, tasks[number], **options), together.isel(task=[number])
        )


def test_a_run_may_first_learn_from_a_sample_long_after_its_neighbours():
    """Its lane of that sample's factor is then still empty."""
    network, tasks = clln.lattice(4), clln.tasks.ring_panel()[16:24]
    options = {"gates": clln.RandomGates(mean=3, spread=1), "device": FLAWED, "epochs": 30}
    together = clln.train(network, tasks, **options)
    assert not together["failed"].any()
    xr.testing.assert_equal(clln.train(network, tasks[3], **options), together.isel(task=[3]))


@pytest.mark.parametrize("pulse", [25e-6, 1e-3, 30e-3])
def test_warm_starts_are_as_accurate_as_cold_ones(pulse):
    """The bias drives gates to a rail at which edges saturate and are cut off."""
    network, device = clln.lattice(8), NOMINAL.replace(lowest_gate=0.6)
    result = clln.train(network, RING, device=device, pulse=pulse, epochs=700, draws=16)
    cold = clln.analysis.predict(network, RING, result["gates"])
    assert abs(result["outputs"].values - cold).max() < 1e-9


def test_methods_share_draws_and_seeds_differ():
    def start(**options):
        return clln.train(clln.lattice(4), RING, epochs=0, draws=50, **options)["gates"].values

    assert np.array_equal(start(), start(device="board", correction="static"))
    assert not np.array_equal(start(), start(seed=1))
    assert (start().mean(), start().std()) == pytest.approx((2.33, 7e-3), abs=5e-4)


def test_cost_and_stability_follow_the_learning_curve():
    network, tasks = clln.lattice(4, "linear"), clln.tasks.ring_panel()
    options = {"device": "nominal", "correction": "static", "update": "epoch"}
    result = clln.train(network, tasks, epochs=100, **options).squeeze()
    wrong = result["error"].values > 0
    assert 0 < wrong[:, -1].sum() < 40
    assert np.array_equal(result["stable_failure"], wrong[:, 90:].any(axis=1))
    for number in (np.flatnonzero(~wrong[:, -1])[0], np.flatnonzero(wrong[:, -1])[0]):
        needed = min(np.flatnonzero(wrong[number])[-1] + 1, 100)
        shorter = clln.train(network, tasks[number], epochs=needed, **options).squeeze()
        ours = result.isel(task=number)
        assert ours["epochs_to_target"] == needed
        assert ours["updates_to_target"] == shorter["updates"]
        assert ours["reads_to_target"] == shorter["reads"]
        assert ours["time_to_target"] == shorter["learning_time"]


def test_shuffling_shows_each_sample_once_in_a_changing_order():
    network, options = clln.lattice(4, "linear"), {"epochs": 5, "pulse": 1e-3}

    def gates(**more):
        return clln.train(network, RING, **options, **more)["gates"].values

    assert gates(update="epoch", shuffle=True) == pytest.approx(gates(update="epoch"), abs=1e-13)
    assert abs(gates(shuffle=True) - gates()).max() > 1e-6


def test_test_samples_are_judged_but_not_learned():
    network, task = clln.lattice(4), RING.split(0.25)
    result = clln.train(network, task, epochs=20).squeeze()
    learned = task.replace(inputs=task.inputs[:6], labels=task.labels[:6], test_samples=0)
    assert result["gates"].values == pytest.approx(
        clln.train(network, learned, epochs=20)["gates"].values[0, 0], abs=1e-9
    )
    assert result["test_error"] == (result["outputs"].values[6:] * task.labels[6:, 0] <= 0).mean()
    assert sorted(task.labels[6:, 0]) == [-1, 1]


def test_a_failed_run_is_never_a_number():
    wild = RING.replace(name="wild", inputs=RING.inputs * 1e200)
    with pytest.raises(clln.ConvergenceError):
        clln.train(clln.lattice(4), wild, epochs=2)
    with pytest.warns(UserWarning, match="1 of 2 runs"):
        result = clln.train(clln.lattice(4), [wild, RING], epochs=2)
    assert result["failed"].values.tolist() == [[True], [False]]
    assert result.drop_vars("failed").isel(task=0).isnull().all().to_dataarray().all()
    xr.testing.assert_equal(result.isel(task=[1]), clln.train(clln.lattice(4), RING, epochs=2))


def test_an_interrupt_stops_the_kernels():
    def interrupt(share):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        clln.train(clln.lattice(16), clln.tasks.xor(), epochs=10**9, draws=40, progress=interrupt)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"correction": "nuetral"}, "Did you mean 'neutral'"),
        ({"correction": "sdil"}, "correction='neutral'"),
        ({"progress": True}, "Give a function"),
        ({"device": "nominl"}, "Did you mean 'nominal'"),
        ({"clamp": "over"}, "Unknown clamp"),
        ({"update": "batch"}, "update = 'batch'"),
        ({"pulse": float("nan")}, "pulse = nan"),
        ({"pulse": -1}, "pulse = -1"),
        ({"epochs": 1.5}, "epochs = 1.5"),
        ({"draws": 0}, "draws = 0"),
        ({"draws": 10**6}, "The limit is"),
        ({"workers": 0}, "workers = 0"),
        ({"gates": 7.0}, "outside the rails"),
        ({"gates": np.full((3, 32), 2.0)}, r"shape \(3, 32\)"),
        ({"correction": ["noise", "static"]}, "alone"),
    ],
)
def test_bad_input(options, message):
    with pytest.raises(clln.InputError, match=message):
        clln.train(clln.lattice(4), RING, **options)


def test_a_table_of_gates_is_not_guessed_to_be_by_draw():
    with pytest.raises(clln.InputError, match=r"\(task, draw, edge\)"):
        clln.train(clln.lattice(4), clln.tasks.ring_panel()[:2], draws=2, gates=np.full((2, 32), 2))


def test_the_ring_needs_a_multiple_of_four():
    with pytest.raises(clln.InputError, match="multiple of 4, not 6 x 6"):
        clln.train(clln.lattice(6), RING)


def test_a_large_run_has_its_batchs_bits_and_true_outputs():
    """Its lanes renew their factors at different visits, and keep no slopes in between."""
    network, tasks = clln.lattice(24), clln.tasks.ring_panel()[::5]
    options = {"device": "nominal", "epochs": 12, "pulse": 0.03}
    batch, alone = (clln.train(network, chosen, **options) for chosen in (tasks, tasks[3]))
    gates = alone["gates"].values[0, 0]
    assert np.array_equal(batch["gates"].values[3, 0], gates)
    cold = clln.analysis.predict(network, tasks[3], gates)
    assert abs(alone["outputs"].values[0, 0] - cold).max() < 1e-9
