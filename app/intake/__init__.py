"""Finds the documents in what arrives: unpacks, splits and classifies. No database."""
