"""Explains what was concluded about a document, and why."""
