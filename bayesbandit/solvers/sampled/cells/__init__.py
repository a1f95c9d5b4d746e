"""States that cannot be listed, and so are grouped into cells."""
