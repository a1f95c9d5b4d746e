"""SARSOP, PBVI and Perseus: three ways to choose the beliefs that a `Search` backs up."""
