"""Random valid kernels, run on each device and compared with NumPy. `python tests/fuzz --help` is the command."""
