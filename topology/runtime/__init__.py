"""What every job gets: a runner, agents and a context."""
