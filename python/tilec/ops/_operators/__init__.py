"""The operators themselves."""
