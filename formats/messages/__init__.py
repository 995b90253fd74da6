"""Kafka messages to tables."""
