"""Lays out results for a terminal, or draws them as SVG."""
