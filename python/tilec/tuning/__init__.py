"""The autotuner and heuristics."""
