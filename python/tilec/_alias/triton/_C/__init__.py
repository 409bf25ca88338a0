"""Triton's native module. tilec has only the one part of it that the tutorials use."""
