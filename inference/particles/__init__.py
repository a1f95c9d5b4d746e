"""A bandit's arms as SMC streams: the parts of `ProgramPosterior`."""
