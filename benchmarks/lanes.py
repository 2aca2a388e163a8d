"""What other uses of the eight lanes could gain: `python benchmarks/lanes.py`."""

import numpy as np

import clln

RING, EPOCHS = clln.tasks.ring(0.46, 0), 100


def live_share(network, **options):
    """Of the epochs that groups run, the share in which a lane has not yet finished."""
    result = clln.train(network, clln.tasks.ring_panel(), draws=3, **options)
    satisfied = (result["loss"] == 0).values.reshape(-1, result.sizes["epoch"])
    ends = result["epoch"].values[np.where(satisfied.any(axis=1), satisfied.argmax(axis=1), -1)]
    return ends.mean() / ends.reshape(-1, 8).max(axis=1).mean()


def passes(network, pulse):
    """With an epoch's eight samples side by side, each needs the gates that the earlier ones
    leave. Guess those from the last two epochs, and count the passes until they agree to 1e-9 V."""
    sources, ((plus, minus),) = RING.terminals(network)
    inputs, signs = dict(zip(sources, RING.inputs.T, strict=True)), RING.labels[:, 0]

    def moves_at(gates):
        free = clln.solve(network, gates, inputs)
        high, low = free.voltages[:, plus], free.voltages[:, minus]
        half = clln.clamps.Standard().eta / 2 * signs * (RING.margin - signs * (high - low)).clip(0)
        clamped = clln.solve(network, gates, inputs | {plus: high + half, minus: low - half})
        return pulse * clln.Device().gamma * (free.drops**2 - clamped.drops**2)

    gates, count = np.random.default_rng(0).normal(2.33, 7e-3, len(network.edges)), 0
    last = before = np.zeros((8, len(gates)))
    for _ in range(EPOCHS):
        moves, change = 2 * last - before, np.inf
        while change > 1e-9:
            guess, moves = moves, moves_at((gates + moves.cumsum(axis=0) - moves).clip(1, 5))
            change, count = abs((moves - guess).cumsum(axis=0)).max(), count + 1
        gates, last, before = (gates + moves.sum(axis=0)).clip(1, 5), moves, last
    return count / EPOCHS


if __name__ == "__main__":
    for size in (4, 16):
        network = clln.lattice(size)
        shares = [live_share(network)] + [
            live_share(network, device="nominal", correction=correction, clamp=clamp)
            for correction in (None, "static", "neutral")
            for clamp in ("standard", "overclamp")
        ]
        print(
            f"{len(network.edges)} edges: lanes are live {min(shares):.0%} to {max(shares):.0%} "
            f"of the time. Samples in lanes take {passes(network, 25e-6):.1f} passes at 25 µs "
            f"pulses, and {passes(network, 10e-3):.1f} at 10 ms."
        )
