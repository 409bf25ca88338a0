"""A "cuda" device for PyTorch on a machine that has no GPU."""
