"""Heads: linear scorers on a frozen model's hidden states, fitted to reviewed documents."""
