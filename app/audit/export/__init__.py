"""Conclusions for other systems: the change feed, and exports in each format."""
