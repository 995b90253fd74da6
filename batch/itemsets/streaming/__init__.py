"""Rules over windows of a stream."""
