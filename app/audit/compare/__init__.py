"""Compares extractions with each other, with a replay, and with what depends on them."""
