"""Itemsets and rules as tables."""
