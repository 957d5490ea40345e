"""Reads rows from text that has no grid."""
