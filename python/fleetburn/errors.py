"""These errors reach the user as one message, without a traceback."""


class FleetburnError(Exception):
    """Every error that fleetburn raises on purpose derives from this one."""


class UsageError(FleetburnError):
    """An option, variable or file is wrong. The message says what to change."""


class FormatError(FleetburnError):
    """Stored data is damaged, or is not what it claims to be."""
