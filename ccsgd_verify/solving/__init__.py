"""Roots of estimating equations: Jacobians, coordinates in which they are well conditioned, and stability."""
