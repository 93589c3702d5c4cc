"""The parts of ``python -m numba_pool``. Nothing here is public."""


class UserError(Exception):
    """A problem that the user can fix. Its message is all that they see."""
