"""Exported netlists, run by real ngspice, against the engine."""

import re
import subprocess

import networkx as nx
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import clln
from clln import laws
from clln.spice import export, netlist, node_names, operating_point, operating_points

AWKWARD = [
    *["Out", "out", "OUT", "0", "gnd", "GND", 7, "7", (1, 2), "a b", "a_b", "", "time", "g0"],
    *["bulk", "é", "É", "x\nR99 n_gnd 0 1", "x\r.end", "x;y", "{x}", "'", "x\\\\", "w" * 5000],
]


def agree(network, gates, sources, mismatch=None):
    ours = clln.solve(network, gates, sources, mismatch).voltages
    theirs = operating_point(network, gates, sources, mismatch)
    np.testing.assert_allclose(theirs, ours, rtol=0, atol=1e-8)


def test_the_comparison_fails_on_a_broken_netlist(ngspice, monkeypatch):
    monkeypatch.setattr(netlist, "LEAK", 2e-9)
    assert operating_points.compare("mosfet", 4).difference > 1e-8


def test_a_card_as_ngspice_itself_reads_it(ngspice):
    card = ".model edge nmos (level=1 VTO=0.6 KP=700u GAMMA=0.45 PHI=0.75 LAMBDA=40m IS=0)"
    network = clln.lattice(4, laws.Mosfet.from_card(card, bulk=-1.0))
    gates, sources = np.linspace(0.8, 4, 32), {0: 2.5, 10: 0.0}
    text = re.sub(r"\.model edge.*\n\+.*", card, export(network, gates, sources))
    assert card in text
    vectors = clln.spice.simulate(text)
    theirs = [vectors[f"v(n_{node})"][0] for node in range(16)]
    np.testing.assert_allclose(theirs, clln.solve(network, gates, sources).voltages, atol=1e-8)


@pytest.mark.parametrize("law", ["linear", "mosfet", "ekv", "soft"])
def test_fixed_parts_source_resistance_and_mismatch(ngspice, law):
    fixed = {3: laws.Resistor(resistance=330), 0: laws.Diode(ideality=1.1, thermal_voltage=0.025)}
    network = clln.lattice(4, law).replace(fixed=fixed).with_source_resistance({0: 47.0})
    rng = np.random.default_rng(1)
    mismatch = np.c_[rng.normal(0, 0.05, 30), rng.uniform(0, 2, 30)]
    agree(network, rng.uniform(0.5, 5, 32), {0: 2.0, 10: -0.3}, mismatch)


def test_awkward_names_stay_names(ngspice):
    network = clln.Network.from_networkx(nx.path_graph(AWKWARD))
    plain = clln.Network.from_networkx(nx.path_graph(len(AWKWARD)))
    agree(network, 3.0, {"Out": 0.1, AWKWARD[-1]: 0.9})

    def statements(text):
        return [line for line in text.splitlines() if not line.startswith("* ")]

    text = export(network, 3.0, {"Out": 0.1})
    assert text.isascii()
    assert len(statements(text)) == len(statements(export(plain, 3.0, {0: 0.1})))


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.text("aA0_1n \nİ", max_size=3) | st.integers(-1, 11), unique=True))
def test_names_never_collide(nodes):
    names = node_names(nodes)
    assert len(set(names)) == len(nodes)
    assert all(re.fullmatch(r"n\d*_[a-z0-9_]*", name) for name in names)


def test_plain_ngspice_prints_the_voltages(ngspice, tmp_path):
    network = clln.Network.from_networkx(nx.path_graph(["in", "mid", "gnd"]), "linear")
    (tmp_path / "net.cir").write_text(export(network, 2.0, {"in": 0.4, "gnd": 0.0}))
    done = subprocess.run(["ngspice", "-b", tmp_path / "net.cir"], capture_output=True, text=True)
    assert float(re.search(r"n_mid\s+(\S+)", done.stdout)[1]) == pytest.approx(0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((np.ones((2, 32)), {0: 1}), "one case"),
        ((2.0, {}), "No node is driven"),
        ((2.0, {99: 1}), "no node 99"),
        ((2.0, {0: np.nan}), "finite"),
        ((2.0, {0: 1}, np.ones((3, 2))), "mismatch must have shape"),
    ],
)
def test_bad_input(arguments, message):
    with pytest.raises(clln.InputError, match=message):
        export(clln.lattice(4), *arguments)


def test_a_table_is_refused():
    table = laws.Table(gate_source=(0, 5), drain_source=(0, 1), current=((0, 0), (0, 1e-3)))
    with pytest.raises(clln.InputError, match="no SPICE form"):
        export(clln.lattice(4, table), 2.0, {0: 1})
