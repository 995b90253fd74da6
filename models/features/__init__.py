"""Raw events to numbers."""
