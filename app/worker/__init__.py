"""Runs queued extractions, and recovers the work of dead workers."""
