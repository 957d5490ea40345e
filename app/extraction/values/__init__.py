"""Finds and parses typed values: dates, numbers, money and durations."""
