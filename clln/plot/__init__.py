"""Figures. Each function draws on the axes that it is given, and leaves global styles alone."""

from clln.plot.ladder import ladder, ladder_figure

__all__ = ["ladder", "ladder_figure"]
