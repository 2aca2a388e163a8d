"""The samplers of spice/ in real ngspice. Each check is also shown a broken circuit."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

import clln
from clln.cli import app
from clln.learning.corrections import Sampler
from clln.spice import (
    Design,
    Waveform,
    bench,
    closed_loop,
    extract,
    operating_points,
    random_waveform,
    respond,
)
from clln.spice.extraction import STIMULUS
from clln.spice.measurements import Case, measure

NAMES = ["plain", "autozero"]


def verify(folder, *arguments):
    done = CliRunner().invoke(app, ["spice", "verify", *arguments, "--out", str(folder)])
    return done, json.loads((folder / "checks.json").read_text())


def broken(name, part, fault):
    design = Design.load(name)
    assert part in design.circuit
    return design.replace(circuit=design.circuit.replace(part, fault))


@pytest.fixture(scope="module")
def verified(ngspice, tmp_path_factory):
    folder = tmp_path_factory.mktemp("verified")
    return folder, *verify(folder)


def test_every_check_passes(verified):
    folder, done, figures = verified
    assert [check for check in figures["checks"] if not check["passed"]] == []
    assert (done.exit_code, done.stdout.split()[-1], len(figures["checks"])) == (0, "PASS", 18)
    assert (folder / "verify.png").read_bytes().startswith(b"\x89PNG")


def test_operating_points_reach_every_region_at_every_ladder_size(verified):
    points = verified[2]["operating_points"]
    assert sorted(point["edges"] for point in points) == sorted(3 * [32, 128, 288, 512, 1152, 2048])
    for point in points:
        assert point["difference"] < 1e-8
        assert point["cut_off"] > 0
        assert point["saturated"] > 0 or point["law"] == "linear"


@pytest.mark.parametrize("name", NAMES)
def test_the_presets_are_what_the_circuits_give(verified, name):
    negligible = {"gain_error": 1e-6, "offset": 2e-8, "bias_current": 1e-13}
    found = dict(Sampler.load(verified[0] / f"{name}.toml").clocked_by(bench.PHASE))
    for field, shipped in Sampler.load(name).clocked_by(bench.PHASE):
        floor = negligible.get(field.removesuffix("_spread"), 0)
        assert found[field] == pytest.approx(shipped, rel=0.05, abs=floor), field


def test_results_are_not_overwritten(verified):
    done, _ = verify(verified[0])
    assert "never overwritten" in str(done.exception)


def test_extraction_finds_what_was_put_in(ngspice):
    parts = {"subtractor_offset": 1e-3, "bias": 50e-12, "resistor_4": 1.02, "resistor_2": 1.0}
    found = extract(Design.load("plain"), parts)
    passed, subtracted = (1 + 1.02) / 2, 1.02  # the gains of a difference amplifier
    assert found.signal_gain == pytest.approx(passed, rel=1e-4)
    assert found.sampler.gain_error == pytest.approx(subtracted / passed - 1, abs=1e-4)
    assert found.sampler.offset == pytest.approx(2e-3, rel=2e-3)
    assert found.sampler.bias_current == pytest.approx(50e-12, rel=0.03)


def test_the_pedestal_is_the_channel_charge(ngspice):
    """Half of each channel, and one overlap: too loose a transient would give none."""
    oxide, body = 3.9 * 8.854e-12 / 40e-9, 0.4 * (np.sqrt(5.7) - np.sqrt(0.7))
    overdrive = 5 - 0.8 - body
    excess_width = 100e-6  # of the PMOS
    expected = excess_width * (5e-6 * oxide * overdrive / 2 + 0.3e-9 * 10)
    found = extract(Design.load("plain")).sampler.injected_charge
    assert found == pytest.approx(expected, rel=0.15)


def test_only_autozero_cancels_its_subtractor_and_pedestal(ngspice):
    def left(name, **parts):
        return abs(respond(Design.load(name), STIMULUS, parts).means[0])

    assert left("plain") > 40e-6
    assert left("plain", subtractor_offset=2e-3) > 3e-3
    assert left("autozero", subtractor_offset=2e-3, preamplifier_offset=2e-3) < 1e-6
    assert left("autozero", neutral_p=2) > 3e-6  # it is the matching that cancels the pedestal


def test_the_clocks_never_overlap(ngspice):
    vectors = respond(Design.load("plain"), random_waveform()).vectors
    assert np.minimum(vectors["v(sample)"], vectors["v(hold)"]).max() == pytest.approx(-5)


def test_a_nonlinear_circuit_fails_the_model_and_gets_no_file(ngspice, tmp_path, monkeypatch):
    monkeypatch.setattr(operating_points, "SIZES", [4])
    leak = "Chold stored 0 {capacitance*capacitor}\nBleak stored 0 i=10m*v(stored)*abs(v(stored))"
    circuit = broken("plain", "Chold stored 0 {capacitance*capacitor}", leak).circuit
    (tmp_path / "leaky.cir").write_text(circuit.replace("{10k*resistor_2}", "5k"))
    (tmp_path / "leaky.toml").write_text(
        'circuit = "leaky.cir"\ncapacitance = 22e-9\nresidual_limit = 1e-4\n'
    )
    done, figures = verify(tmp_path / "out", str(tmp_path / "leaky.toml"), "--json")
    assert (done.exit_code, json.loads(done.stdout)) == (1, figures)
    assert [check["passed"] for check in figures["checks"]] == [True] * 4 + [False] * 7
    assert not (tmp_path / "out" / "leaky.toml").exists()


def test_clipping_fails_the_model(ngspice):
    design = Design.load("autozero")
    assert measure(design, Case("level", design.nominal, level=0.4)).misfit > 1


def test_a_wrong_gate_capacitor_fails_the_closed_loop(ngspice, monkeypatch):
    run = bench.transient

    def with_a_stray_capacitor(circuit, *arguments):
        circuit.C("stray", "g0", circuit.gnd, 22e-9)
        return run(circuit, *arguments)

    monkeypatch.setattr(bench, "transient", with_a_stray_capacitor)
    assert closed_loop.learn(epochs=3).disagreement > 0.02


def test_the_closed_loop_tells_a_sampler_from_none(ngspice):
    sampled, raw = (closed_loop.learn(d, epochs=3) for d in (Design.load("autozero"), None))
    assert closed_loop.Trajectories(raw.ngspice, sampled.engine).disagreement > 0.2


def test_a_population_has_exact_moments():
    design = Design.load("autozero")
    values = np.array([[parts[n] for n in design.spreads] for parts in design.population()])
    scaled = (values - [design.nominal[n] for n in design.spreads]) / [*design.spreads.values()]
    np.testing.assert_allclose(scaled.mean(axis=0), 0, atol=1e-9)
    np.testing.assert_allclose(np.cov(scaled.T, bias=True), np.eye(len(scaled.T)), atol=1e-9)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda d: d.replace(values={"resistor1": 1}), "Did you mean 'resistor_1'"),
        (lambda d: d.replace(values={}), "Give it in \\[values\\] too"),
        (lambda d: d.replace(circuit="* empty\n"), "must hold `.subckt sampler"),
        (lambda d: d.replace(circuit="absent.cir"), "absent.cir: No such file"),
        (lambda d: respond(d, STIMULUS, {"ofset": 1}), "no part 'ofset'"),
        (lambda d: Waveform([0.0], [0.0], [False]), "first update must be fresh"),
    ],
)
def test_bad_input_names_its_cause(build, message):
    with pytest.raises(clln.InputError, match=message):
        build(Design.load("plain"))
