"""What a caller of an experiment may want to tell apart."""


class StorageError(OSError):
    """The database is out of reach, full or damaged. Nothing that was acknowledged is lost."""


class UnknownDecision(ValueError):
    """This experiment made no decision with that id."""


class ConflictingReward(ValueError):
    """The decision already has a different outcome."""


class LateReward(ConflictingReward):
    """The decision's time ran out, so it has the default outcome."""
