"""What tabulation and filtering can report."""


class NotFinite(ValueError):
    """The programs have continuous states or observations, or too many to list."""


class ObservationsNotFinite(NotFinite):
    """The states can be listed, but the observations cannot."""


class ImpossibleObservation(ValueError):
    """The observation has probability 0 under the belief, which is left as it was."""


class ParticleCollapseWarning(RuntimeWarning):
    """Few distinct particles explain the observations, and no more could be found."""
