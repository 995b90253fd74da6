"""What a steward does with the results: review them, correct them, and keep their ids."""
