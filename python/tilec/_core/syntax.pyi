def dump(path: str, source: bytes, /) -> str:
    """Parses a file, and gives each top-level statement as one line of JSON. Raises CompilationError."""
