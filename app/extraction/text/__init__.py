"""Spans, lines and table cells of a stored text."""
