"""Backup, restore, and the scrubbing of erased bytes."""
