"""The replay's speed beside the board's own, or with --held-out the twin's accuracy.

Usage: python benchmarks/replay.py RECORDINGS [--held-out]
"""

import argparse
import time
from pathlib import Path

import pandas as pd

from clln import board
from clln.board import findings

FOLDS = 2


def speed(folder):
    ring, _ = board.read_all([folder / "ring"])
    board.replay(ring[0], "twin")  # loads the engine
    for recording in ring[1::4]:
        start = time.perf_counter()
        board.replay(recording, "twin")
        ours, protocol = time.perf_counter() - start, recording.protocol
        print(
            f"{protocol.steps.sum():,} pulses in {ours:.2f} s; the board learned for "
            f"{protocol.times[-1]:.0f} s ({protocol.times[-1] / ours:.1f} times as long), in "
            f"{protocol.clock_time.sum():.0f} s by the clock"
        )


def held_out(folder):
    """Each recording is predicted by a twin fitted without it, and without its ring radius."""
    recordings, folds, comparisons = [], [], []
    for name, together in [("ring", 2), ("task-switching", 1), ("regression-switching", 1)]:
        found, _ = board.read_all([folder / name])
        recordings += found
        folds += [index // together % FOLDS for index in range(len(found))]
    for fold in range(FOLDS):
        twin = board.fit([r for r, f in zip(recordings, folds, strict=True) if f != fold], 1).device
        left = [r for r, f in zip(recordings, folds, strict=True) if f == fold]
        comparisons += [board.validate(recording, twin) for recording in left]
        table = pd.DataFrame([item.figures() for item in comparisons[-len(left) :]])
        print(table.assign(file=table["file"].str[-21:]).to_string(index=False), flush=True)
    ring = [item for item in comparisons if item.recording.file.parent.name == "ring"]
    print(findings.by_radius(ring).to_string(index=False))
    print(findings.switching(x for x in comparisons if x not in ring).to_string(index=False))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    parser.add_argument("--held-out", action="store_true")
    arguments = parser.parse_args()
    (held_out if arguments.held_out else speed)(arguments.recordings)
