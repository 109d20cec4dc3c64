"""The one exception that ivbits raises on purpose. A solver that fails widens the answer, and raises nothing."""


class InputError(ValueError):
    """The data or an argument cannot be used. The message names the cause."""
