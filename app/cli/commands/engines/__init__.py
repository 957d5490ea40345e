"""Commands that measure how deterministic an engine is."""
