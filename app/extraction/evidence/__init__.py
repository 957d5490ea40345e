"""Locates a known value in a document, and makes a field of it."""
