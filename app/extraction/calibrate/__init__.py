"""Bounds the error among accepted values: the statistics, the thresholds and the spot checks."""
