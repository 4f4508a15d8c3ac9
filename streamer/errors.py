"""The error that users are meant to read."""


class StreamerError(ValueError):
    """A fault that the user can mend. Its message is one line with the cause and the cure."""
