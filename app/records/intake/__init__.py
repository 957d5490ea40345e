"""Stores what arrives with the documents found in it, and decides the kind of each."""
