"""How well a twin predicts recordings left out of its fit: `python benchmarks/held_out.py FOLDER`.

The recordings are split in two, with no ring radius in both halves. What each half's twin
predicts for SDIL shows how firmly the data fix that.
"""

import argparse
from pathlib import Path

import pandas as pd

from clln import board
from clln.board import findings

FOLDS = 2


def main(folder):
    recordings, folds, comparisons = [], [], []
    for name, together in [("ring", 2), ("task-switching", 1), ("regression-switching", 1)]:
        found, _ = board.read_all([folder / name])
        recordings += found
        folds += [index // together % FOLDS for index in range(len(found))]
    for fold in range(FOLDS):
        twin = board.fit([r for r, f in zip(recordings, folds, strict=True) if f != fold]).device
        left = [r for r, f in zip(recordings, folds, strict=True) if f == fold]
        comparisons += [board.validate(recording, twin) for recording in left]
        table = pd.DataFrame([item.figures() for item in comparisons[-len(left) :]])
        print(table.assign(file=table["file"].str[-21:]).to_string(index=False))
        predictions = findings.with_samplers(twin, {"raw": None, "autozero": "autozero"})
        print(predictions.pivot_table("final_error", "method", "clamp"), flush=True)
    ring = [item for item in comparisons if item.recording.file.parent.name == "ring"]
    print(findings.by_radius(ring).to_string(index=False))
    print(findings.switching(x for x in comparisons if x not in ring).to_string(index=False))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path)
    main(parser.parse_args().recordings)
