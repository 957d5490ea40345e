"""Folds from events to the state of a document or a catalog. They need no table."""
