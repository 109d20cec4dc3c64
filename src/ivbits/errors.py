"""The two exceptions that ivbits raises on purpose."""


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause."""


class SolverError(RuntimeError):
    """A numerical method failed in a way that leaves no honest answer, not even a wide one."""
