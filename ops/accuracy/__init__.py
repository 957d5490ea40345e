"""Measures accuracy on public documents, with and without labels."""
