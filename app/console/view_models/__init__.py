"""Turns stored state into the values that templates show."""
