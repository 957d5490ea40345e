"""Counts conclusions, estimates their error, and finds reads."""
