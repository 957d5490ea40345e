"""Counts and exports conclusions."""
