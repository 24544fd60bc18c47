"""The one exception that petkin raises for bad input."""


class InputError(ValueError):
    """Data or settings cannot be used. The message names the cause, and the file if it has one."""
