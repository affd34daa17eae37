"""The exceptions. This imports nothing heavy, so that naming one is quick."""


class Refusal(ValueError):
    """Input that no right answer can come from.

    Attributes
    ----------
    code
        The finding's code, as :func:`~sccs_ext.pp.preflight` lists it.
    message
        The cause and the remedy.
    """

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class Missing(Refusal, KeyError):
    """A refusal because something that was named is not there."""


class NotConverged(RuntimeError):
    """The solver gave up; it has no answer to offer."""
