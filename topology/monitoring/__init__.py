"""Health, logs, status and metrics."""
