"""Replays and compares extractions, and finds what depends on a model or an extractor."""
