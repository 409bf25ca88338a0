"""tilec: a compiler, runtime and sanitizer for tile kernels that runs Triton programs unchanged."""
