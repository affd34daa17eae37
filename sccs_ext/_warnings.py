"""The package's warning category, apart from the checks so that naming it imports nothing."""


class FindingWarning(UserWarning):
    """A result was computed, but something about the data bears on how to read it."""
