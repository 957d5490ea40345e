"""Applies an extractor's expressions to its fields: checks and computed fields."""
