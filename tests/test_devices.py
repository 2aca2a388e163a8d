"""Errors and corrections, seen through a network that has nothing to learn."""

import numpy as np
import pytest

import clln

NETWORK = clln.lattice(8, "linear")
# Every node is at zero and so is the label, so only the errors move the gates.
STILL = clln.tasks.allostery({0: 0.0}, {9: 0.0})
WIDE = clln.Device(lowest_gate=-1e3, highest_gate=1e3)


def moves(device, seconds, steps, correction=None):
    options = {"epochs": steps, "pulse": seconds / steps, "draws": 64, "gates": 3.0}
    return (
        clln.train(NETWORK, STILL, device=device, correction=correction, **options)["gates"].values
        - 3
    )


@pytest.mark.parametrize(("preset", "mean", "spread"), [("nominal", 0, 2.3), ("board", 3.3, 4.6)])
def test_presets(preset, mean, spread):
    rates = moves(preset, 0.01, 1) / 0.01
    assert (rates.mean(), rates.std()) == pytest.approx((mean, spread), abs=0.15)


@pytest.mark.parametrize("steps", [1, 7, 400])
def test_read_noise_does_not_depend_on_how_time_is_cut(steps):
    device, expected = WIDE.replace(read_noise=2.0), 2.0 * np.sqrt(0.01 * 25e-6)
    raw = moves(device, 0.01, steps)
    assert raw.std() == pytest.approx(expected, rel=0.03)
    assert (raw**4).mean() / raw.var() ** 2 == pytest.approx(3, abs=0.2)
    assert moves(device, 0.01, steps, "neutral").std() == pytest.approx(2**0.5 * expected, rel=0.03)


@pytest.mark.parametrize("steps", [1, 7, 160, 400])
def test_the_noise_control_has_the_bias_size_and_no_mean(steps):
    moved = moves(WIDE.replace(output_offset_mean=3.0), 0.01, steps, "noise")
    assert moved.std() == pytest.approx(3.0 * np.sqrt(0.01 * 25e-6), rel=0.03)
    assert abs(moved.mean()) < 0.04 * moved.std()


@pytest.mark.parametrize("steps", [1, 5, 3000])
def test_wander_is_an_ornstein_uhlenbeck_process(steps):
    device = WIDE.replace(wander=2.0, wander_time=0.05)
    expected = 2.0 * 0.05 * np.sqrt(2 * (2 - 1 + np.exp(-2)))
    assert moves(device, 0.1, steps).std() == pytest.approx(expected, rel=0.03)
    assert abs(moves(device, 0.1, steps, "neutral")).max() < 1e-12


def test_calibration_noise_shrinks_with_the_readings():
    device = WIDE.replace(read_noise=1.0, output_offset_spread=5.0)
    for readings in (16, 256):
        rates = moves(device, 10.0, 1, clln.corrections.Static(readings=readings)) / 10
        assert rates.std() == pytest.approx(readings**-0.5, rel=0.03)


def test_gates_leak_and_edges_die():
    assert moves(WIDE.replace(gate_leakage_mean=0.5), 1.0, 9) == pytest.approx(3 * np.expm1(-0.5))
    task = clln.tasks.allostery({0: 0.0, 36: 0.4}, {9: 0.1})
    dead = clln.train(NETWORK, task, device=clln.Device(dead_fraction=1), epochs=0)
    alive = clln.train(NETWORK, task, gates=2.0, epochs=0)  # equal edges divide as equal leaks do
    assert dead["outputs"].item() == pytest.approx(alive["outputs"].item())


def ring_gates(device, correction):
    options = {"device": device, "correction": correction, "epochs": 30, "draws": 4}
    return clln.train(clln.lattice(4), clln.tasks.ring(), **options)["gates"].values


def test_an_ideal_neutral_sample_cancels_offsets_by_algebra():
    offsets = clln.Device(input_offset_spread=5e-3, output_offset_spread=10)
    assert ring_gates(offsets, "neutral") == pytest.approx(ring_gates("ideal", None), abs=1e-8)


def test_a_fit_recovers_the_quadratic_bias_and_a_constant_does_not():
    exact = ring_gates("nominal", "neutral")

    def miss(correction):
        return abs(ring_gates("nominal", correction) - exact).max()

    assert miss(clln.corrections.Fitted(interval=1)) < 1e-3
    assert miss("fitted") < miss(clln.corrections.Fitted(degree=1)) < miss("static")
    assert miss(["static", "neutral"]) < 1e-8
    assert miss(["neutral", "static"]) < 1e-8


def test_every_read_is_counted():
    def reads(correction):
        result = clln.train(NETWORK, STILL, correction=correction, epochs=25)
        return result["reads"].item() / 128

    fitted = clln.corrections.Fitted(readings=8, interval=10)
    assert [reads(c) for c in (None, "noise", "neutral", "static")] == [25, 25, 50, 25 + 16]
    assert reads(fitted) == 25 + 3 * 8
    assert reads(["neutral", "static"]) == 50 + 2 * 16


def test_a_custom_correction_runs_like_a_built_in():
    def running_mean(neutral, drop, memory):
        memory[0] += 1
        memory[1] += (neutral - memory[1]) / memory[0]
        return memory[1]

    same = ring_gates("nominal", lambda neutral, drop, memory: neutral)
    assert np.array_equal(same, ring_gates("nominal", "neutral"))
    custom = clln.corrections.Custom(function=running_mean, memory=2)
    result = clln.train(clln.lattice(4), clln.tasks.ring_panel(), correction=custom, epochs=300)
    assert (result["correction_memory"].isel(held=0) == result["updates"]).all()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda neutral, drop, memory: memory[1], r"memory\[1\], but has memory=1"),
        (lambda neutral, drop, memory: memory[-1], r"memory\[-1\]"),
        (lambda neutral: neutral, "fails when called"),
        (lambda neutral, drop, memory: neutral if drop > 0 else 0.0, "np.where"),
    ],
)
def test_a_bad_custom_correction_is_refused(function, message):
    with pytest.raises(clln.InputError, match=message):
        clln.corrections.Custom(function=function, memory=1)


def test_a_correction_that_gives_nan_fails_the_run():
    with pytest.raises(clln.ConvergenceError):
        clln.train(clln.lattice(4), clln.tasks.ring(), correction=lambda n, u, m: np.sqrt(u))


def test_a_device_is_checked_and_frozen(tmp_path):
    with pytest.raises(clln.InputError, match="Did you mean 'gain_spread'"):
        clln.Device(gain_sprad=0.1)
    with pytest.raises(clln.InputError, match="must lie below"):
        clln.Device(lowest_gate=6)
    with pytest.raises(ValueError, match="frozen"):
        clln.Device().gamma = 1
    (tmp_path / "mine.toml").write_text("read_noise = -1")
    with pytest.raises(clln.InputError, match=r"mine\.toml: read_noise = -1"):
        clln.Device.load(tmp_path / "mine.toml")


def test_the_default_pulse_on_a_fast_twin_ends_where_its_physical_pulses_do():
    network, task = clln.lattice(4), clln.tasks.ring()
    long = clln.train(network, task, device="twin", epochs=5, trace=True)
    short = clln.train(network, task, device="twin", epochs=2000, pulse=25e-6)
    assert abs(long["gates"] - short["gates"]).max() < 0.1 * abs(short["gates"] - 2.33).max()
    assert abs(long["gates"] - short["gates"]).mean() < 0.02
    assert long["time"][-1] == pytest.approx(5 * 8 * 10e-3)
