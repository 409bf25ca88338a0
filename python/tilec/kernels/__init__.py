"""Jit functions, their compiled kernels, and the slow half of a launch."""
