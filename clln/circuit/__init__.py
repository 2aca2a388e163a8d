"""Networks, the laws of their edges, and their operating points."""
