"""One module per stage: its host code, its search space and its NumPy reference."""
