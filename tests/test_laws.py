import math
import pickle
from fractions import Fraction

import networkx as nx
import numpy as np
import pytest
import twin
from scipy.optimize import brentq

import clln
from clln import laws

GATES = np.random.default_rng(0).uniform(1, 5, 32)
SOURCES = {15: 0.37, 13: 0.08, 7: 0.02, 5: 0.45}
BODY = laws.Mosfet(body_effect=0.5, modulation=0.1, bulk=0.1)
STRENGTH = 8.5e-4


def voltages(law):
    return clln.solve(clln.lattice(4, law), GATES, SOURCES).voltages


def level_one(gate, va, vb):
    """SPICE's equations, case by case."""
    if va < vb:
        return -level_one(gate, vb, va)
    vbs, vds, phi = 0.1 - vb, va - vb, 0.6
    root = math.sqrt(phi - vbs) if vbs <= 0 else max(0.0, math.sqrt(phi) - vbs / 2 / math.sqrt(phi))
    over = gate - vb - 0.7 - 0.5 * (root - math.sqrt(phi))
    shape = 0 if over <= 0 else over**2 / 2 if over <= vds else (over - vds / 2) * vds
    return 8.5e-4 * shape * (1 + 0.1 * vds)


def measured_table(points=60):
    vgs, vds = np.linspace(0, 5, points), np.linspace(0, 0.5, points)
    return laws.Table(gate_source=vgs, drain_source=vds, current=twin.mosfet(vgs[:, None], vds, 0))


@pytest.mark.parametrize("law", [laws.Linear(), laws.Mosfet(), laws.Ekv(), BODY, measured_table()])
def test_derivatives(law):
    gate, va, vb = np.random.default_rng(1).uniform([0.5, 0, 0], [5, 0.45, 0.45], (500, 3)).T
    _, by_a, by_b = law.response(gate, va, vb)
    for slope, (da, db) in [(by_a, (1e-8, 0)), (by_b, (0, 1e-8))]:
        change = law.response(gate, va + da, vb + db)[0] - law.response(gate, va - da, vb - db)[0]
        assert slope == pytest.approx(change / 2e-8, abs=1e-9)


def test_body_effect_and_modulation():
    network, current = clln.lattice(4), np.vectorize(level_one, otypes=[np.longdouble])
    expected = twin.solve(network.edges, lambda a, b: current(GATES, a, b), SOURCES)
    assert voltages(BODY) == pytest.approx(expected, abs=1e-9)
    assert abs(voltages(BODY) - voltages("mosfet")).max() > 1e-3


def test_a_model_card(tmp_path):
    card = tmp_path / "parts.lib"
    card.write_text(
        "* parts\n.model load PMOS vto=-1\n.MODEL ald NMOS ( LEVEL = 1, VTO=700mV ; typical\n"
        "* between\n+ KP=85u GAMMA=.5 PHI=0.6 LAMBDA=1e-1 CGSO=1p LD=0.5u )\n"
    )
    law = laws.Mosfet.from_card(card, width=10e-6, length=2e-6, bulk=0.1)
    assert law.describe() == pytest.approx(BODY.describe())


@pytest.mark.parametrize(
    ("card", "message"),
    [
        (".model a nmos level=3", "LEVEL=3 is not modelled"),
        (".model a nmos rd=10", "RD=10 is not modelled"),
        (".model a nmos lamda=0.1", "Did you mean 'lambda'"),
        (".model a nmos vto={x}", "not NAME=NUMBER"),
        (".model a nmos vto=0,7", "not NAME=NUMBER"),
        (".model a nmos tox=1e-8 nsub=1e16", "NSUB"),
        (".model a pmos", "no NMOS model"),
        (".model a nmos\n.model b nmos", "'a' and 'b'"),
    ],
)
def test_a_card_is_never_read_in_part(card, message):
    with pytest.raises(clln.InputError, match=message):
        laws.Mosfet.from_card(card)


def test_a_table_follows_the_law_that_was_measured(tmp_path):
    assert voltages(measured_table()) == pytest.approx(voltages("mosfet"), abs=1e-4)
    small = measured_table(9)
    points = [
        f"{current},{vds},{vgs}"
        for vgs, row in zip(small.gate_source, small.current, strict=True)
        for vds, current in zip(small.drain_source, row, strict=True)
    ]
    (tmp_path / "iv.csv").write_text("\n".join(["Current,VDS,VGS", *points[::-1]]))
    assert laws.Table.from_csv(tmp_path / "iv.csv") == small
    (tmp_path / "iv.csv").write_text("\n".join(["Current,VDS,VGS", *points[1:]]))
    with pytest.raises(clln.InputError, match="exactly once"):
        laws.Table.from_csv(tmp_path / "iv.csv")


def test_a_table_is_not_extrapolated():
    with pytest.raises(clln.InputError, match="covers vgs from 0 to 5"):
        clln.solve(clln.lattice(4, measured_table()), 2, {0: 0, 5: 1.0})
    with pytest.raises(clln.InputError, match="covers vgs from 0 to 5"):
        clln.train(clln.lattice(4, measured_table()), clln.tasks.allostery({0: 0.1}, {5: 3.0}))
    with pytest.raises(clln.InputError, match="rise with both"):
        laws.Table(
            gate_source=[1, 2], drain_source=[0.1, 0.2], current=[[2e-3, 1e-3], [3e-3, 4e-3]]
        )


def overdrive(gate, v):
    return max(gate - 0.7 - v, 0.0)


def with_derivatives(gate, va, vb):
    a, b = overdrive(gate, va), overdrive(gate, vb)
    return STRENGTH / 2 * (b**2 - a**2), STRENGTH * a, -STRENGTH * b


@pytest.mark.parametrize(
    ("function", "built_in"),
    [(twin.mosfet, "mosfet"), (twin.ekv, "ekv"), (with_derivatives, "mosfet")],
)
def test_a_custom_law_runs_like_a_built_in(function, built_in):
    def trained(law):
        return clln.train(clln.lattice(4, law), clln.tasks.ring(), epochs=20)["gates"].values

    assert trained(function) == pytest.approx(trained(built_in), abs=1e-7)


def test_the_documented_functions_keep_a_law_on_whole_vectors():
    def potential(v):
        smooth = np.exp(v) + np.log(1 + v) + np.log1p(v) + np.logaddexp(0, v) + np.tanh(v)
        kinked = (
            np.clip(v, 0.1, 0.3) + np.where(v > 0.2, v, 0.2) + max(v, 0.1) + np.sign(v) * abs(v)
        )
        return smooth + kinked + np.sqrt(1 + v) + np.square(v) + v**3 + (1 + v) ** 1.5

    def function(gate, va, vb):
        return 1e-5 * np.floor(gate) * (potential(va) - potential(vb))

    law = laws.Custom(function=function)
    assert law.kernel()[0].__name__ == "differenced"  # and not the lane-by-lane wrapper
    solution = clln.solve(clln.lattice(4, law), GATES, SOURCES)
    assert solution.edge_power.sum() == pytest.approx(solution.supplied_power, rel=1e-7)


def test_a_custom_law_may_branch():
    def branching(gate, va, vb):
        over, drop = gate - 0.7 - min(va, vb), abs(va - vb)
        if over <= 0:
            return 0.0
        size = over * over / 2 if drop > over else (over - drop / 2) * drop
        return math.copysign(STRENGTH * size, va - vb)

    assert voltages(branching) == pytest.approx(voltages("mosfet"), abs=1e-9)


def test_a_custom_law_reaches_another_process():
    network = pickle.loads(pickle.dumps(clln.lattice(4, twin.mosfet)))
    assert clln.solve(network, GATES, SOURCES).voltages == pytest.approx(
        voltages("mosfet"), abs=1e-9
    )


def test_a_custom_law_keeps_the_globals_that_it_was_built_with(monkeypatch):
    law = laws.Custom(function=with_derivatives)
    before = law.response(2, 0.3, 0.1), law.describe()
    monkeypatch.setitem(globals(), "STRENGTH", 1.0)
    assert (law.response(2, 0.3, 0.1), law.describe()) == before


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda g, va, vb: (1e-3 * g * (va - vb), 1e-3 * g, 1e-3 * g), "wrong derivative by vb"),
        (lambda g, va, vb: 1e-3 * g * (vb - va), "must rise with va"),
        (lambda g, va, vb: 1e-3 * g * (va - vb + 0.1), "current with no drop"),
        (lambda g, va, vb: 1e-3 * math.sqrt(va - vb), "not finite"),
        (lambda g, va: va, "fails when called"),
        (lambda g, va, vb: (va, vb), "must return the current"),
        (lambda g, va, vb: float(Fraction(1, 1000)) * (va - vb), "cannot be compiled"),
    ],
)
def test_a_bad_custom_law_is_refused(function, message):
    with pytest.raises(clln.InputError, match=message):
        laws.Custom(function=function)


@pytest.mark.parametrize("supply", [-2.0, 0.3, 5.0, 50.0])
def test_a_diode_behind_a_resistor(supply):
    graph = nx.Graph(
        [("gnd", "x", {"kind": "diode", "anode": "x"}), ("x", "in", {"resistance": 1e3})]
    )
    solution = clln.solve(
        clln.Network.from_networkx(graph), np.nan * np.ones(2), {"in": supply, "gnd": 0}
    )

    def excess(v):
        return (supply - v) * (1e-3 + 1e-9) - 1e-14 * np.expm1(v / 0.025864926) - 1e-9 * v

    assert solution.voltage("x") == pytest.approx(brentq(excess, -3, 1, xtol=1e-13), abs=1e-9)


def test_a_source_resistance_is_a_resistor_before_the_source():
    soft = clln.lattice(4).with_source_resistance({5: 200.0})
    explicit = clln.lattice(4).with_edge("supply", 5, laws.Resistor(resistance=200.0))
    ours = clln.solve(soft, GATES, {5: 0.45, 7: 0})
    theirs = clln.solve(explicit, np.append(GATES, 0), {"supply": 0.45, 7: 0})
    assert ours.voltages == pytest.approx(theirs.voltages[:16], abs=1e-7)
    assert ours.voltage(5) == pytest.approx(0.45 - 200 * ours.source_currents[0], abs=1e-9)
    wasted = 200 * ours.source_currents[0] ** 2
    assert ours.supplied_power == pytest.approx(ours.edge_power.sum() + wasted)


@pytest.mark.parametrize("law", ["linear", "mosfet"])
def test_fixed_parts_mix_with_learning_edges(law):
    parts = {0: laws.Resistor(resistance=500.0), 2: laws.Resistor(resistance=2e3)}
    network = clln.random_network(6, 10, law).replace(fixed=parts)
    target = clln.solve(network, GATES[:10], {0: 0.0, 1: 0.45}).voltage(4)  # so it is in reach
    task = clln.tasks.allostery({0: 0.0, 1: 0.45}, {4: target})
    result = clln.train(network, task, epochs=4000, pulse=2e-2).squeeze()
    assert np.flatnonzero(np.isnan(result["gates"])).tolist() == [0, 2]
    solution = clln.solve(network, result["gates"], {0: 0.0, 1: 0.45})
    assert solution.voltage(4) == pytest.approx(target, abs=1e-6)
    assert solution.conductances[[0, 2]] == pytest.approx([2e-3, 5e-4], abs=2e-9)
