"""Finds tables from the positions of words, and from the lines ruled between them."""
