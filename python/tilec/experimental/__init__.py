"""Triton's `experimental` package."""
