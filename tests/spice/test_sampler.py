"""The nonideal sampler in the engine, against a slow twin and against physics."""

import numpy as np
import pytest

import clln
from clln.devices.draws import draw_parts
from clln.ladder import Protocol
from clln.learning.corrections import Sampler, resolve

NETWORK, TASK = clln.lattice(4, "linear"), clln.tasks.ring(0.46, 0)
RUN = [(0, TASK.name, 0)]
POOR = Sampler(
    gain_error=0.05,
    gain_error_spread=0.03,
    pedestal=2e-4,
    pedestal_spread=1e-4,
    droop=-3.0,
    droop_spread=2.0,
    offset=-1e-4,
    offset_spread=3e-4,
    time_constant=20e-6,
    time_constant_spread=0.3,
)


def gates_after(correction, tasks=TASK, **options):
    options = {"device": "nominal", "epochs": 6, "pulse": 1e-3, "gates": 2.33} | options
    return clln.train(NETWORK, tasks, correction=correction, workers=1, **options)["gates"].values


def slow_twin(sampler, epochs, pulse):
    """One cycle at a time, in volts, as docs/sampler.md states it."""
    device = clln.Device.load("nominal")
    parts, draw = draw_parts(device, RUN, 32), sampler.draw(RUN, 32)
    sources, [(plus, minus)] = TASK.terminals(NETWORK)

    def volts(free, clamped):
        first = parts.gain_free[0] * (free.drops + parts.input_offset[0])
        squares = first**2 - (parts.gain_clamped[0] * clamped.drops) ** 2
        return (device.gamma * squares + parts.output_offset[0]) * sampler.integrator_time

    gates, acquired, age, updates = np.full(32, 2.33), 0.0, 0.0, 0
    for inputs, [sign] in list(zip(TASK.inputs, TASK.labels, strict=True)) * epochs:
        driven = dict(zip(sources, inputs, strict=True))
        free = clln.solve(NETWORK, gates, driven)
        high, low = free.voltages[[plus, minus]]
        nudge = 128 / 129 * sign * max(TASK.margin - sign * (high - low), 0)
        if nudge == 0:
            continue
        pinned = {plus: high + nudge / 2, minus: low - nudge / 2}
        clamped = clln.solve(NETWORK, gates, driven | pinned)
        if updates % sampler.refresh == 0:
            neutral = volts(free, free)
            before = acquired + draw.droop[0] * age if updates else neutral
            acquired, age = neutral + (before - neutral) * draw.carryover[0], 0.0
        held = (1 + draw.gain_error[0]) * acquired + draw.pedestal[0]
        held += draw.droop[0] * (age + draw.hold_time / 2)
        rate = (volts(free, clamped) - held + draw.offset[0]) / sampler.integrator_time
        gates = (gates + pulse * rate).clip(1, 5)
        age, updates = age + draw.hold_time, updates + 1
    return gates


@pytest.mark.parametrize("refresh", [1, 3])
def test_matches_the_slow_twin(refresh):
    sampler = POOR.replace(refresh=refresh, overshoots=refresh > 1)
    expected = slow_twin(sampler, 6, 1e-3)
    np.testing.assert_allclose(gates_after(sampler)[0, 0], expected, rtol=0, atol=1e-10)
    assert abs(expected - gates_after("neutral")).max() > 1e-3


def test_an_ideal_sampler_is_the_neutral_correction():
    np.testing.assert_allclose(gates_after(Sampler()), gates_after("neutral"), rtol=0, atol=1e-13)


def test_a_run_does_not_depend_on_its_neighbours():
    sampler, options = POOR.replace(refresh=3, noise=1e-4), {"epochs": 100, "pulse": 10e-3}
    together = gates_after(sampler, [clln.tasks.ring(0.1, 3), TASK], **options)
    np.testing.assert_array_equal(together[1], gates_after(sampler, **options)[0])


@pytest.mark.parametrize("refresh", [1, 3])
def test_errors_do_not_depend_on_how_time_is_cut(refresh):
    sampler = POOR.replace(refresh=refresh)

    def effect(epochs):
        cut = {"epochs": epochs, "pulse": 6e-3 / epochs}
        return gates_after(sampler, **cut) - gates_after("neutral", **cut)

    assert np.linalg.norm(effect(60) - effect(240)) < 0.02 * np.linalg.norm(effect(240))


@pytest.mark.parametrize("pulse", [25e-6, 400e-6])
def test_thermal_noise_is_kt_over_c_for_each_physical_reading(pulse):
    cut = {"epochs": round(400e-6 / pulse), "pulse": pulse, "draws": 64}
    kicks = gates_after(Sampler(capacitance=1e-12), **cut) - gates_after("neutral", **cut)
    each = 64.4e-6 / 2.2e-3 * 25e-6  # 64.4 µV on 1 pF at 300 K
    assert kicks.std() == pytest.approx(each * np.sqrt(8 * 16), rel=0.06)


def test_its_clock_follows_the_device_unless_it_is_given():
    slow = {"device": clln.Device.load("nominal").replace(read_period=1e-4)}
    expected = slow_twin(POOR.replace(acquisition_time=1e-4, hold_time=1e-4), 6, 1e-3)
    np.testing.assert_allclose(gates_after(POOR, **slow)[0, 0], expected, rtol=0, atol=1e-10)
    own = POOR.replace(acquisition_time=25e-6, hold_time=25e-6)
    np.testing.assert_array_equal(gates_after(own, **slow), gates_after(POOR))
    assert abs(gates_after(POOR) - expected).max() > 1e-3
    stored = Protocol(device={"read_period": 1e-4}).describe()["variants"]["default"]
    assert stored["sampler"]["hold_time"] == 1e-4


def test_circuit_terms_become_pedestal_droop_and_settling():
    parts = {"injected_charge": 30e-15, "bias_current": 10e-12, "switch_resistance": 5e3}
    draw = Sampler(capacitance=1e-9, preamplifier_gain=10, **parts).draw(RUN, 1)
    found = [draw.pedestal, draw.droop, draw.carryover, draw.noise]
    np.testing.assert_allclose(np.ravel(found), [3e-6, -1e-3, np.exp(-5), 2.036e-7], rtol=1e-3)


def test_static_calibration_after_it_removes_what_is_constant():
    sampler, ideal = Sampler(pedestal_spread=1e-3, offset=1e-3), gates_after("neutral")
    np.testing.assert_allclose(gates_after([sampler, "static"]), ideal, rtol=0, atol=1e-12)
    assert abs(gates_after(sampler) - ideal).max() > 1e-2


def test_reads_count_only_the_refreshes():
    result = clln.train(NETWORK, TASK, correction=Sampler(refresh=4), epochs=2, pulse=25e-6)
    assert (result["updates"].item(), result["reads"].item()) == (16, 32 * (16 + 4))


def test_a_stored_run_resumes_with_its_held_sample(tmp_path):
    sampler = POOR.replace(refresh=3, capacitance=1e-12)
    options = {"device": "nominal", "pulse": 1e-3, "gates": 2.33, "correction": sampler}
    clln.save(clln.train(NETWORK, TASK, epochs=2, **options), tmp_path / "run.h5")
    resumed = clln.resume(tmp_path / "run.h5", NETWORK, TASK, epochs=4)
    np.testing.assert_array_equal(resumed["gates"], gates_after(sampler))


def test_files_presets_and_stored_tables_all_resolve(tmp_path):
    path = tmp_path / "mine.toml"
    path.write_text("capacitance = 1e-9\ninjected_charge = 3e-14\n")
    mine = Sampler(capacitance=1e-9, injected_charge=3e-14)
    assert resolve([path, str(path), mine.describe()]) == (mine,) * 3
    assert resolve("cds") == resolve("autozero") == (Sampler.load("autozero"),)


def test_an_empty_file_is_not_an_ideal_sampler(tmp_path):
    (tmp_path / "empty.toml").touch()
    with pytest.raises(clln.InputError, match="it is empty"):
        resolve(tmp_path / "empty.toml")


def test_a_ladder_sweeps_a_field_of_its_sampler():
    protocol = Protocol(sampler={"pedestal": 1e-5}, sweep={"sampler.refresh": [1, 4]})
    found = [c.settings(4, "sdil-cds", 1, 0).correction for c in protocol.conditions.values()]
    default = Sampler.load("autozero").clocked_by(25e-6)
    assert found == [(default.replace(pedestal=1e-5, refresh=k),) for k in (1, 4)]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Sampler(injected_charge=1e-14), "Give capacitance too"),
        (lambda: Sampler(refresh=0), "refresh = 0"),
        (lambda: Sampler(pedastal=0), "Did you mean 'pedestal'"),
        (lambda: resolve("autozer"), "Did you mean 'autozero'"),
        (lambda: resolve("absent.toml"), "neither a built-in sampler nor a file"),
        (lambda: Protocol(sampler=3), "sampler = 3 is not valid"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(clln.InputError, match=message):
        build()
