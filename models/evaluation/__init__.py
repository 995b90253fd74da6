"""How good a model is, and whether to publish it."""
