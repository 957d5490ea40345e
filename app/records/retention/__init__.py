"""Retention schedules: what is kept how long, what falls due, and holds on many documents."""
