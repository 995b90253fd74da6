"""The learner's compiled loops, and the arrays they work on."""
