"""Training: clamps, corrections, and the runs that they make."""
