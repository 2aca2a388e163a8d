"""Arrays in, arrays out. The only package that imports Numba; docs/engine.md has the method."""
