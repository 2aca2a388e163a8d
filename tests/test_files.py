"""Networks and tasks, as users build and save them."""

import json
import shutil

import networkx as nx
import numpy as np
import pytest

import clln
from clln.spec import built_in

EDGES = "source,target,resistance\nin,mid,\nmid,gnd,1500.5\nmid,out,\nout,gnd,0.25\n"
DATA = "x,y,kind\n0.5,1.25,a\n1.5,0.75,b\n2.5,-1,a\n"
TASK = """
network = { kind = "bipartite", inputs = 2, outputs = 1 }
[task]
kind = "classification"
data = "data.csv"
inputs = ["x", "y"]
targets = "kind"
sources = [0, 1]
outputs = [2]
"""
AS_SAVED = {
    "semicolons": lambda text: text.replace(",", ";").replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "capitals": lambda text: text.split("\n")[0].upper() + text[text.index("\n") :],
    "blank rows": lambda text: text.replace("\n", "\n\n,,\n"),
    "title": lambda text: 'My data; "first" try, 2026\n\n' + text,
    "savetxt": lambda text: "# " + text,
    "spaces": lambda text: text.replace(",", " , "),
    "empty columns": lambda text: "".join(f",{line},\n" for line in text.splitlines()),
}


def network_from(folder, text, **options):
    (folder / "edges.csv").write_bytes(text.encode())
    return clln.Network.load(folder / "edges.csv", **options)


def task_from(folder, text, extra=""):
    (folder / "data.csv").write_bytes(text.encode())
    (folder / "task.toml").write_text(TASK + extra)
    return clln.Experiment.load(folder / "task.toml").task


@pytest.mark.parametrize("saved", AS_SAVED.values(), ids=AS_SAVED)
def test_csv_files_as_people_save_them(saved, tmp_path):
    network, task = network_from(tmp_path, saved(EDGES)), task_from(tmp_path, saved(DATA))
    assert network.nodes == ("in", "mid", "gnd", "out")
    assert network.edges.tolist() == [[0, 1], [1, 2], [1, 3], [3, 2]]
    assert {edge: part.resistance for edge, part in network.fixed.items()} == {1: 1500.5, 3: 0.25}
    assert task.inputs.tolist() == [[0.5, 1.25], [1.5, 0.75], [2.5, -1]]
    assert (task.labels.ravel().tolist(), task.classes) == ([-1, 1, -1], ("a", "b"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (DATA.replace("0.75", ""), "line 3: y is missing"),
        (DATA.replace("0.75", "NaN"), "line 3: y is 'NaN'"),
        (DATA.replace("0.75", "75 mV"), "no unit"),
        (DATA.replace("0.75", "7;5"), "line 3: y is '7;5'"),
        (DATA.replace("0.75", "1e999"), "line 3: y is too large"),
        (DATA.replace(",b", ",NA"), "a missing value"),
        (DATA.replace("-1,a", "-1,A"), "Spell them alike"),
        (DATA.replace(".", ","), "more cells than the header"),
        (DATA + "1,2\n", "line 5: kind is missing"),
        (DATA + DATA, "header stands here again"),
        (DATA.replace("y,", "z,"), "no header with the columns"),
        ("x;y;kind\n1,250;2;a\n3;4;b\n", "decimals or thousands"),
        ("x;y;kind\n1,5;2.000;a\n3;4;b\n", "the decimal mark is ','"),
        ('x,y,kind\n"1,250",2,a\n3,4,b\n', r"the decimal mark is '\.'"),
        ("x,y,kind\n", "no rows"),
        ('x,y,kind,note\n1,2,a,\n3,4,b,"5 inch\n5,6,a,\n', "from line 3 on is never closed"),
    ],
)
def test_a_doubtful_table_names_its_cause(text, message, tmp_path):
    with pytest.raises(clln.InputError, match=message):
        task_from(tmp_path, text)


def test_the_decimal_mark_can_be_stated(tmp_path):
    assert task_from(tmp_path, "x;y;kind\n1,250;2;a\n3;4;b\n", 'decimal = ","').inputs[0, 0] == 1.25


def test_scaling_uses_the_training_samples_alone(tmp_path):
    rows = "".join(f"{x},{x**3},{x % 2}\n" for x in range(20))
    task = task_from(tmp_path, "x,y,kind\n" + rows, "input_range = [0, 0.4]\ntest_fraction = 0.8")
    assert task.inputs[:4].max(axis=0) == pytest.approx(0.4)
    assert task.inputs[:4].min(axis=0) == pytest.approx(0)
    assert np.ptp(task.inputs) > 0.41


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (EDGES + "out,out,\n", "joins node 'out' to itself"),
        (EDGES + "Out,in,\n", "Spell them alike"),
        (EDGES + "mid.,in,\n", r"line 6: source is 'mid\.', and elsewhere 'mid'"),
        (EDGES + "mid\u200b,in,\n", "Spell them alike"),
        (EDGES + "out,,\n", "target is missing"),
        (EDGES + "out,#REF!,\n", "a missing value"),
        (EDGES + "caf\u00e9,cafe\u0301,\n", "Spell them alike"),
        (EDGES + "a,b,0\n", "line 6: resistance = 0"),
        (EDGES.replace("resistance", "resistance (kOhm)"), "would not be read"),
        (EDGES.replace("resistance", "resistence"), "would not be read"),
        ("from,to,kind\na,b,resistor\n", "resistance is missing"),
        ("from,to,kind\na,b,diod\n", "Did you mean 'diode'"),
    ],
)
def test_a_doubtful_edge_list_names_its_cause(text, message, tmp_path):
    with pytest.raises(clln.InputError, match=message):
        network_from(tmp_path, text)


def test_whole_numbers_name_nodes_however_they_are_written(tmp_path):
    network = network_from(tmp_path, "from,to\n0,1.0\n1,1.200000e+01\n12,0.0\n")
    assert (network.nodes, network.edges.tolist()) == ((0, 1, 12), [[0, 1], [1, 2], [2, 0]])
    assert network_from(tmp_path, "from,to\n1.0,1.1\n1.1,1.10\n").nodes == ("1.0", "1.1", "1.10")
    assert network_from(tmp_path, "from,to\nnA,nB\n").nodes == ("nA", "nB")


def test_a_graphs_attributes_are_read_like_columns():
    empty = {"kind": np.nan, "resistance": np.nan}  # as from a pandas edge list
    graph = nx.Graph([(0, 1, empty), (1, 2, empty | {"resistance": 5.0})])
    assert clln.Network.from_networkx(graph).fixed == {1: clln.laws.Resistor(resistance=5)}
    with pytest.raises(clln.InputError, match="'resistance_ohm' would not be read"):
        clln.Network.from_networkx(nx.Graph([(0, 1, {"resistance_ohm": 5.0})]))


def test_an_anode_holds_in_every_form_of_a_graph(tmp_path):
    graph = nx.Graph([(0, 1), (1, 2, {"kind": "diode", "anode": 2})])
    saved = network_from(tmp_path, nx.to_pandas_edgelist(graph).to_csv(index=False))
    directed = clln.Network.from_networkx(nx.DiGraph(graph.edges(data=True)))
    assert saved.edges.tolist() == directed.edges.tolist() == [[0, 1], [2, 1]]


def test_a_nodes_resistance_is_read_or_refused():
    graph = nx.path_graph(2)
    graph.nodes[0]["Source Resistance"] = 5.0
    assert clln.Network.from_networkx(graph).source_resistance == {0: 5}
    graph.nodes[1]["source_resistence"] = 5.0
    with pytest.raises(clln.InputError, match="'source_resistence' would not be read"):
        clln.Network.from_networkx(graph)


def test_lattice_tasks_find_their_terminals_by_name():
    lattice, task = clln.lattice(4), clln.tasks.ring()
    expected = clln.analysis.predict(lattice, task, 2.0)
    shuffled = nx.Graph(np.random.default_rng(0).permutation(lattice.edges).tolist())
    for graph in (shuffled, nx.relabel_nodes(shuffled, lambda node: divmod(node, 4))):
        found = clln.analysis.predict(clln.Network.from_networkx(graph), task, 2.0)
        assert found == pytest.approx(expected, abs=1e-8)
    with pytest.raises(clln.InputError, match="do not say where they lie"):
        task.terminals(clln.Network.from_networkx(nx.grid_2d_graph(2, 8)))


def test_an_allostery_file_takes_the_functions_arguments():
    keys = {"sources": {"0": 0.4}, "targets": {"5": 0.2}, "tolerance": 1e-3, "name": "mine"}
    task = clln.Experiment(network={"size": 4}, task={"kind": "allostery", **keys}).task
    assert (task.margin, task.name) == (1e-3, "mine")


def test_graphml_keeps_names_parts_and_a_diodes_direction(tmp_path):
    graph = nx.Graph(
        [("a", "b", {"resistance": 50.0}), ("b", "c", {"kind": "diode", "anode": "c"})]
    )
    graph.nodes["a"]["source_resistance"] = 10.0
    nx.write_graphml(graph, tmp_path / "net.graphml")
    network = clln.Network.load(tmp_path / "net.graphml")
    assert (network.nodes, network.edges.tolist()) == (("a", "b", "c"), [[0, 1], [2, 1]])
    assert network.fixed == {0: clln.laws.Resistor(resistance=50), 1: clln.laws.Diode()}
    assert network.source_resistance == {0: 10}
    with pytest.raises(clln.InputError, match="no direction"):
        clln.Network.from_networkx(nx.Graph([(0, 1, {"kind": "diode"})]))
    (tmp_path / "net.graphml").write_text("<graphml")
    with pytest.raises(clln.InputError, match="cannot be read as a GraphML"):
        clln.Network.load(tmp_path / "net.graphml")


@pytest.mark.parametrize(
    ("network", "graph"),
    [
        (clln.lattice((3, 5)), nx.grid_2d_graph(3, 5, periodic=True)),
        (clln.lattice((3, 5), periodic=False), nx.grid_2d_graph(3, 5)),
        (clln.lattice((1, 4)), nx.cycle_graph(4)),
        (clln.bipartite(2, 3), nx.complete_bipartite_graph(2, 3)),
        (clln.layered([1, 2, 1]), nx.Graph([(0, 1), (0, 2), (1, 3), (2, 3)])),
        (clln.random_network(6, 15), nx.complete_graph(6)),
    ],
)
def test_topologies(network, graph):
    expected = clln.Network.from_networkx(graph).edges
    assert sorted(map(sorted, network.edges.tolist())) == sorted(map(sorted, expected.tolist()))


def test_nodes_named_by_pairs_are_not_taken_for_differential_outputs():
    network = clln.Network.from_networkx(nx.grid_2d_graph(3, 3))
    task = clln.tasks.regression(
        [0.1], [[0, 0]], sources=[(0, 0)], outputs=[(1, 2), [(2, 0), (2, 1)]]
    )
    assert task.terminals(network)[1].tolist() == [[5, -1], [6, 7]]


@pytest.mark.parametrize(
    ("sources", "outputs", "message"),
    [
        ([0], [0], "both a source and an output"),
        ([0], [[3, 3]], "given twice"),
        ([0], [99], "no node 99"),
    ],
)
def test_bad_terminals(sources, outputs, message):
    with pytest.raises(clln.InputError, match=message):
        clln.train(
            clln.lattice(4), clln.tasks.regression([0.1], [0.1], sources=sources, outputs=outputs)
        )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("size = 4", "sise = 4", "network: Unknown key 'sise'. Did you mean 'size'"),
        ("radius", "radios", "task: Unknown key 'radios'"),
        ("rotation = 0", "[training]\nepoch = 3", "training: Unknown key 'epoch'"),
        ('law = "mosfet"', 'law = { kind = "card", file = "none.lib" }', "none.lib: No such file"),
    ],
)
def test_a_bad_task_file(old, new, message, tmp_path):
    (tmp_path / "task.toml").write_text(built_in("tasks")["ring"].read_text().replace(old, new))
    with pytest.raises(clln.InputError, match=message):
        clln.Experiment.load(tmp_path / "task.toml")


def test_a_task_file_adds_parts(tmp_path):
    more = "source_resistance = { 5 = 20 }\n"
    more += 'add = [{ between = [0, "x"], kind = "diode" }, { between = ["x", 3] }]'
    (tmp_path / "task.toml").write_text(
        built_in("tasks")["ring"].read_text().replace("size = 4", f"size = 4\n{more}")
    )
    experiment = clln.Experiment.load(tmp_path / "task.toml")
    assert (list(experiment.network.fixed), experiment.network.source_resistance) == ([32], {5: 20})
    assert experiment.train()["final_error"] == 0


@pytest.mark.parametrize("name", ["ring", "allostery", "from-csv"])
def test_built_in_tasks_are_learned(name):
    assert clln.Experiment.load(name).train()["final_error"] == 0


def test_the_train_command(cli, tmp_path):
    shutil.copy(built_in("tasks")["ring"], tmp_path / "mine.toml")
    options = ["--device=nominal", "--correction=static", "--draws=3", "--json"]
    cli("train", "mine.toml", "--epochs=10", *options)
    resumed = json.loads(
        cli("train", "mine.toml", "--epochs=15", "--resume=results/mine.h5", "--json").stdout
    )
    whole = clln.Experiment.load("ring").train(
        epochs=25, device="nominal", correction="static", draws=3
    )
    assert (resumed["file"], resumed["runs"]) == ("results/mine-2.h5", 3)
    assert resumed["final_loss"] == pytest.approx(whole["final_loss"].mean().item())
    assert (tmp_path / "results/mine-2.png").exists()
    assert "never overwritten" in cli("train", "ring", "--out=results/mine.h5").stderr
