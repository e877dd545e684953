"""Warnings that users can filter by class."""


class DataWarning(UserWarning):
    """Tells what a reader or a model changed, set aside or filled in."""
