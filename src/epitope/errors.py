"""The one error that a user can put right."""


class EpitopeError(Exception):
    """Bad input or usage. The message is one plain line that names the file or value, and the cause."""
