"""Runs an extraction's calls, and stores their answers."""
