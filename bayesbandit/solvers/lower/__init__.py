"""The lower bound of a point-based search: alpha vectors, and the policy that they make."""
