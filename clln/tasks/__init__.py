"""What a network is asked to learn."""

from clln.tasks.builders import allostery, alternate, classification, regression
from clln.tasks.examples import digits, nonlinear_regression
from clln.tasks.published import ring, ring_panel, xor
from clln.tasks.task import Difference, Site, Task

__all__ = [
    "Difference",
    "Site",
    "Task",
    "allostery",
    "alternate",
    "classification",
    "digits",
    "nonlinear_regression",
    "regression",
    "ring",
    "ring_panel",
    "xor",
]
