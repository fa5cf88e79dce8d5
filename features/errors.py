"""The errors that are the user's to mend."""


class UserError(Exception):
    """Bad input. The message names the cause and the way out; the command exits with 2."""


class ModelUnavailable(UserError):
    """A model's files cannot be had. What was built from them can still be used."""
