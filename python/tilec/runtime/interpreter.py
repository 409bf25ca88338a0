"""Under TRITON_INTERPRET kernels run on tilec's CPU executor, and stay ordinary jit functions."""


class InterpretedFunction:
    """No kernel is one. It is here for code that asks."""
