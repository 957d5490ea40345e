"""Reads a list of rows from a document's tables, or from its lines where it has no grid."""
