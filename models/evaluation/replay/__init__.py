"""A file, learned and answered as a job would serve it."""
