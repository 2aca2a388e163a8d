"""100,000 hard solves, each checked without the engine: `python benchmarks/robustness.py`."""

import sys
from pathlib import Path

import numpy as np

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import random_solves

if __name__ == "__main__":
    errors = np.concatenate(
        [random_solves.errors(seed) for seed in range(100_000 // random_solves.CASES)]
    )
    print(f"{len(errors):,} solves; {np.isnan(errors).sum()} reported as failed")
    print(f"{(errors > 1e-9).sum()} wrong by over 1e-9 V; the worst by {np.nanmax(errors):.2g} V")
