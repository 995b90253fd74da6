"""Kafka and Redis, and their stand-ins in memory."""
