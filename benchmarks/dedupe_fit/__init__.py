"""Fits the weights of the matcher's networks: `python -m benchmarks.dedupe_fit`."""
