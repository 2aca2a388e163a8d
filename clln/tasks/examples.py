"""Tasks beyond the published ones. The files in tasks/ pair each with a network and settings."""

import numpy as np

from clln.spec import Positive, Whole, checked
from clln.tasks.builders import classification, regression
from clln.tasks.published import FULL_SCALE
from clln.tasks.task import Site, Task


@checked
def nonlinear_regression() -> Task:
    """A quarter of a sine wave, which no linear network can follow."""
    x = np.linspace(0, 0.45, 9)
    return regression(
        x,
        0.1 + 0.15 * np.sin(np.pi / 2 * x / 0.45),
        sources=[Site(3, 3)],
        outputs=[Site(2, 2)],
        constants={Site(1, 1): 0.0, Site(1, 3): 0.45},
        name="nonlinear-regression",
    )


@checked
def digits(split: Whole = 0, margin: Positive = 5e-3, full_scale: Positive = FULL_SCALE) -> Task:
    """scikit-learn's 8 x 8 digits (Alpaydin and Kaynak), for `clln.bipartite(130, 10)`.

    Nodes 0 to 63 take the pixels, 64 to 127 their complements, and 128 and 129 the two rails. The
    last ten are the outputs. `split` seeds a stratified choice of the 20% kept for testing.
    """
    from sklearn.datasets import load_digits  # a second to import

    pixels, labels = load_digits(return_X_y=True)
    task = classification(
        full_scale * np.hstack([pixels, 16 - pixels]) / 16,
        labels,
        sources=range(128),
        outputs=range(130, 140),
        constants={128: 0.0, 129: full_scale},
        margin=margin,
        name=f"digits({split})",
    )
    return task.split(0.2, seed=split)
