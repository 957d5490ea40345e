"""Commands that take whatever arrives, and correct its kinds and splits."""
