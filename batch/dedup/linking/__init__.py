"""Linking the rows of two tables by their content."""
