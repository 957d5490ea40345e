"""Reads rows from a table: describes its columns, maps them to the list's, and takes the cells."""
