"""Indices under the closed forms, by backward induction on their sufficient statistics."""
