"""Torch's operators on arrays of graph nodes. Others go through torch's own decompositions."""
