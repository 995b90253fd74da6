"""A job's side of Kafka."""
