"""The error that is the user's to mend."""


class UserError(Exception):
    """Bad input. The message names the cause and the way out; the command exits with 2."""
