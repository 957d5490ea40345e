"""Ranks a field's candidates by rules."""
