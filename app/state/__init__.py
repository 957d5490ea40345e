"""Loads and searches the state of documents and of the catalog, for readers and writers alike."""
