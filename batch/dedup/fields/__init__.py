"""What columns hold, and their tokens."""
