"""Appends and reads events, and keeps their Merkle tree."""
