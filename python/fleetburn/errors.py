"""The errors that reach a user as one message, without a traceback."""


class FleetburnError(Exception):
    """Base of every error that fleetburn raises on purpose."""


class UsageError(FleetburnError):
    """A wrong option, variable or file. The message says what to change."""


class FormatError(FleetburnError):
    """Stored data is damaged, or is not what it claims to be."""
