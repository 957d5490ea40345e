"""Turns text into prompts and grammars, and raw model output into fields. Uses no database."""
