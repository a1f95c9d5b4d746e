"""Moved to bayesbandit.diagnostics.arviz_export."""

from bayesbandit.diagnostics.arviz_export import to_arviz

__all__ = ["to_arviz"]
