"""Time `clln.train` beside ngspice: `python benchmarks/ngspice.py`.

Each figure is microseconds for one run and one step on one core. For clln that is two states and an
update. For ngspice it is two operating points and no update, at its default, looser tolerances
and without the leaks.
Start-up and parsing are left out: the time is what further points add to one process's CPU time.
`op` solves each point afresh. `dc` sweeps an input by 0.1 mV, which keeps the ordering and starts
from the last point; it cannot change the gates, so it is a bound that no training could reach.
"""

import argparse
import resource

import numpy as np
from engine import time_clln

import clln
from clln.spice import netlist

ROUNDS = 2


def cpu_seconds(text):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    clln.spice.simulate(text)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_ngspice(network, analysis):
    task, edges = clln.tasks.ring(0.46, 0), len(network.edges)
    sources = dict(zip(task.terminals(network)[0], task.inputs[1], strict=True))
    gates = np.random.default_rng(0).normal(2.33, 7e-3, edges)
    text = clln.spice.export(network, gates, sources).replace(netlist.OPTIONS, ".save v(n_0)")
    text = "\n".join(line for line in text.splitlines() if not line.startswith("Rleak")) + "\n"

    def with_points(count):
        if analysis == "op":
            loop = f".control\nrepeat {count}\nop\ndestroy all\nend\n.endc\n.op\n"
        else:
            loop = f".dc Vn_{next(iter(sources))} 0 {1e-4 * count} 1e-4\n"
        return text.replace(".op\n", loop)

    points = max(4, 12_000 // edges) if analysis == "op" else max(100, 120_000 // edges)
    return 2 * (cpu_seconds(with_points(1 + points)) - cpu_seconds(with_points(1))) / points


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sizes", nargs="*", type=int, default=[4, 8, 16, 32])
    print("| edges | runs | clln, µs | ngspice `op`, µs | ratio | `dc`, µs | ratio |")
    print("|---" * 7 + "|")
    for size in parser.parse_args().sizes:
        network = clln.lattice(size, "mosfet")
        rounds = [
            [time_ngspice(network, analysis) for analysis in ("op", "dc")]
            + [time_clln(network, runs) for runs in (120, 1)]
            for _ in range(ROUNDS)
        ]
        op, dc, *ours = 1e6 * np.min(rounds, axis=0)
        for runs, time in zip((120, 1), ours, strict=True):
            print(
                f"| {len(network.edges):,} | {runs} | {time:.3g} | {op:,.0f} | {op / time:,.0f} | "
                f"{dc:,.0f} | {dc / time:,.0f} |",
                flush=True,
            )


if __name__ == "__main__":
    main()
