"""Heads for lists of rows: which candidates are items, and which span is each of their cells."""
