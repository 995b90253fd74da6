"""A frozen model: its format, its answers and where it is kept."""
