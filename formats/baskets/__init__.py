"""Baskets in files, tables and lists."""
