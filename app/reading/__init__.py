"""Reads a file into the text that extraction works on. Uses no database."""
