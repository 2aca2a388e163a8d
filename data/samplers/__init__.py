"""Samplers, as `clln spice verify` extracts them from the circuits in spice/."""
