"""Presets of the digital tracks."""
