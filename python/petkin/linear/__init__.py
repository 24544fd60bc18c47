"""Fits that need no iteration over a nonlinear model: regressions and sums of basis curves."""
