"""The error that reaches users as one line."""


class DriftmillError(ValueError):
    """Bad input, options or stored data. The message names the cause and the place, and says what to do."""
