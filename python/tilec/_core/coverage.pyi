from tilec._core.runtime import Executable

def take_events(executable: Executable) -> list[tuple[str, int, int, bool]]:
    """What has run since the last call: a statement's file, line and byte offset, and whether its body was skipped."""
