"""Measurements of numerics 2: its quality, its speed, and its back end on a GPU."""
