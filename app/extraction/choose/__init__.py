"""Builds the prompts and grammars with which the model chooses among candidates."""
