"""A model's files: weights, architecture, vocabulary and chat template."""
