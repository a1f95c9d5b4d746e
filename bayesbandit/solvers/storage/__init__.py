"""What a point-based search keeps, laid out for kernels and shared by its threads."""
