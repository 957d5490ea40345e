"""Scores extracted fields against labels."""
