"""The odds that two records are one entity."""
