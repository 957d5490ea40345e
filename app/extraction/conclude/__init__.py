"""Parses stored answers into fields, checks them, and flags them for review."""
