"""The parallel windows, and drift events."""
