"""Subcircuits, model cards and designs for ngspice."""
