"""Make an operator from a function on numbers."""
